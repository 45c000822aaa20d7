/* Programs for the measurements that are not of a single pair. */

#include <pthread.h>
#include <time.h>

#include "cases.h"

static double seconds(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

static double latest, longest;

static void lap(void) {
  double now = seconds();
  if (latest && now - latest > longest) longest = now - latest;
  latest = now;
}

/* Prints the longest hook, in milliseconds, while a pool grows to ten million blocks and empties. */
CASE(pause_while_growing) {
  for (long i = 0; i < 10000000; i++) accmon_remote_memory_alloc("gpu0", AT(i * 256), 256), lap();
  for (long i = 0; i < 10000000; i++) accmon_remote_memory_free("gpu0", AT(i * 256)), lap();
  printf("%f\n", longest * 1e3);
}

/* The same, while a viewer attaches and is told of a million blocks. */
CASE(pause_while_attaching) {
  for (long i = 1; i <= 1000000; i++) accmon_remote_memory_alloc("gpu0", AT(i * 256), 256);
  pause_at("filled");
  for (double until = seconds() + 2; seconds() < until;) {
    if (!accmon_tracy_connected()) until = seconds() + 2;
    usleep(50);
    latest = seconds();
    accmon_remote_memory_alloc("gpu0", AT(0), 256);
    accmon_remote_memory_free("gpu0", AT(0));
    lap();
  }
  printf("%f\n", longest * 1e3);
}

static volatile int is_listing;

static void *list_holders(void *wanted) {
  for (int i = 0; i < 3; i++) wanted ? accmon_snapshot_free(accmon_snapshot_take()) : (void)usleep(300000);
  is_listing = 0;
  return NULL;
}

/* The longest pair while another thread takes snapshots of 400,000 holders; or with 0, sleeps. */
CASE(pause_while_listing) {
  for (long i = 0; i < 399990; i++) {
    char label[32];
    sprintf(label, "array %ld", i / 4);
    accmon_remote_memory_alloc_labelled((const char *[]){"a", "b", "c", "d"}[i % 4], AT((i + 1) * 256), 256, label);
  }
  pthread_t thread;
  is_listing = 1;
  pthread_create(&thread, NULL, list_holders, atoi(arguments[0]) ? &thread : NULL);
  while (is_listing) {
    latest = seconds();
    accmon_remote_memory_alloc("a", AT(0), 256);
    accmon_remote_memory_free("a", AT(0));
    lap();
  }
  printf("%.2f\n", longest * 1e3);
}

static void *mixed_work(void *thread) {
  const uintptr_t base = (uintptr_t)thread << 40, live = 20000;
  accmon_pool_t pool = accmon_pool("gpu0");
  for (uintptr_t i = 0;; i++) {
    char label[16];
    sprintf(label, "array %d", (int)(i % 500));
    accmon_remote_memory_alloc_labelled("gpu0", AT(base + i * 256), 256, label);
    if (i >= live && i % 100) accmon_pool_free(pool, AT(base + (i - live) * 256));
    if (i >= live && i % 100 == 0) accmon_pool_evict(pool, AT(base + (i - live) * 256), 256, true);
    /* Tracy's queue for plots touches new memory until it has gone round once, which should be early. */
    if (i % 25 == 0) accmon_emit_plot("step", i);
    if (i % 200) continue;
    accmon_task_label(base + i + 1, accmon_label(label), 0);
    accmon_zone_t zone = accmon_zone_begin(accmon_site("soak.c", 1, label, NULL), base + i + 1);
    accmon_scope_t scope = accmon_scope_begin(pool);
    if (i % 20000 == 0) accmon_snapshot_free(accmon_snapshot_take());
    usleep(4000);
    accmon_scope_end(scope, NULL);
    accmon_emit_zone_end(zone);
    accmon_task_label(base + i + 1, 0, 0);
  }
  return NULL;
}

CASE(soak) {
  pthread_t thread;
  pthread_create(&thread, NULL, mixed_work, (void *)1);
  pthread_create(&thread, NULL, mixed_work, (void *)2);
  pause_at("running");
}
