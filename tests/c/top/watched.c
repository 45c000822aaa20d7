/* Programs for `accmon top` to look at. None has a setting. */

#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "cases.h"

static void fill(void) {
  /* Lets a test that is not our parent read us, where Yama would forbid that. */
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  accmon_remote_memory_alloc_labelled("gpu0", AT(1), 3 * MIB, "weights");
  accmon_remote_memory_alloc_labelled("gpu0", AT(2), 5 * MIB, "gone");
  accmon_remote_memory_free("gpu0", AT(2));
  accmon_remote_memory_alloc_labelled("gpu0", AT(3), MIB, "\x1b[2Jbatch");
  accmon_local_memory_alloc(AT(1), 100);
}

static void *wait_for_the_test(void *unused) {
  pause_at("ready");
  exit(0);
  return unused;
}

static void start(void *(*run)(void *), void *argument) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, run, argument) == 0);
}

CASE(still) {
  fill();
  pause_at("ready");
  accmon_remote_memory_alloc_labelled("gpu0", AT(4), 64 * MIB, "latecomer");
  pause_at("grown");
}

CASE(without_main_thread) {
  fill();
  start(wait_for_the_test, NULL);
  pthread_exit(NULL);
}

CASE(undumpable) {
  fill();
  prctl(PR_SET_DUMPABLE, 0);
  pause_at("ready");
}

/* At any one moment, each block is 1,000 bytes and the holders add up to the pool. */
static void *churn(void *first) {
  for (uintptr_t i = 0;; i++) {
    char label[32];
    snprintf(label, sizeof label, "label %d", (int)(i % 50));
    accmon_remote_memory_alloc_labelled("busy", (char *)first + i % 64, 1000, label);
    if (i >= 32) accmon_remote_memory_free("busy", (char *)first + (i - 32) % 64);
    if (i % 256 == 0) usleep(300);
  }
  return NULL;
}

CASE(busy) {
  fill();
  start(churn, (void *)0x1000);
  start(churn, (void *)0x2000);
  pause_at("ready");
  _exit(0);
}

extern char __data_start[], _end[];

/* Overwrites one word in every few of the program's data, which holds the ledger's roots. */
CASE(damaged) {
  fill();
  uint64_t state = strtoull(arguments[0], NULL, 10) * 0x9e3779b97f4a7c15 + 1, rarity = atoi(arguments[1]);
  volatile uint64_t *word = (uint64_t *)((uintptr_t)__data_start & ~7ul);
  /* Bound now, since the slots of lazy binding are nearby. */
  char line[] = "at ready\n";
  CHECK(write(1, line, 0) == 0 && read(0, line, 0) == 0);
  for (; (char *)(word + 1) <= _end; word++) {
    state = state * 6364136223846793005 + 1442695040888963407;
    if ((state >> 33) % rarity == 0) *word = state >> (state >> 20 & 63);
  }
  _exit(write(1, line, sizeof line - 1) < 0 || read(0, line, 1) < 0);
}
