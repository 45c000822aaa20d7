/* Hosts whose main thread ends by pthread_exit. */

#include <dlfcn.h>
#include <pthread.h>

#include "cases.h"

static pthread_t main_thread;

static void say_goodbye(void) { puts("exit handler"); }

static void *work(void *library) {
  if (library) CHECK(dlopen(library, RTLD_NOW));
  pause_at("loaded");
  CHECK(pthread_join(main_thread, NULL) == 0);
  pause_at("alone");
  puts("worker done");
  return NULL;
}

/* With an argument, the worker loads that library. */
CASE(main_ends_first) {
#ifndef LOADS_LIBRARY
  accmon_remote_memory_alloc("gpu0", AT(1), 5);
#endif
  pthread_t worker;
  main_thread = pthread_self();
  atexit(say_goodbye);
  CHECK(pthread_create(&worker, NULL, work, arguments[0]) == 0);
  pthread_exit(NULL);
}
