#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

#include "cases.h"

#define TEXT(literal) literal, sizeof literal - 1

static inline int64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

static inline void wait_for_viewer(bool attached) {
  while (accmon_tracy_connected() != attached) usleep(1000);
}

static inline pthread_t start_thread(void *(*run)(void *), const void *argument) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, run, (void *)argument) == 0);
  return thread;
}

/* Longer than a zone is held back before it is shown open. */
static inline void linger(void) { usleep(300 * 1000); }
