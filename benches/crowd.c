/* Hooks on many cores, between stretches of other work: crowd WAY THREADS [PAIRS [ROUNDS]].
 *
 * Each thread computes for about 1.4 µs, reports an allocation and frees its oldest of 1,000 blocks.
 * Rounds with and without the hooks take turns. It prints the median slowdown, and a pair's p99.9 in
 * microseconds. The ways `flat` and `mutex` have no other work and 1,000 blocks in all, and
 * print a pair's CPU time in ns.
 * The ways `counter` and `total` are peers with no ledger. With raw_tracy.h it is the Tracy peer.
 */

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#ifdef RAW_TRACY
#include "tracy/TracyC.h"
static const char pool[] = "gpu0";
#define ALLOC(at, bytes) ___tracy_emit_memory_alloc_named(at, bytes, pool)
#define LABELLED(at, bytes, label) ALLOC(at, bytes)
#define IN_SCOPE(at, bytes, label, task) ALLOC(at, bytes)
#define FREE(at) ___tracy_emit_memory_free_named(at, pool)
static int64_t __total_bytes_allocated_remote;
#else
#include "accmon.h"
#define ALLOC(at, bytes) accmon_remote_memory_alloc("gpu0", at, bytes)
#define LABELLED(at, bytes, label) accmon_remote_memory_alloc_labelled("gpu0", at, bytes, label)
/* As `withLabel` does. */
#define IN_SCOPE(at, bytes, label, task)                                                                    \
  (accmon_task_label(task, accmon_label(label), 0), accmon_remote_memory_alloc_by("gpu0", at, bytes, task), \
   accmon_task_label(task, 0, 0))
#define FREE(at) accmon_remote_memory_free("gpu0", at)
#endif

enum { LIVE = 1000, MOST_ROUNDS = 99, MOST_THREADS = 256, WORK_NS = 1400, BETWEEN_HOOKS_NS = 100 };
enum { PIPE_DEPTH = 2, BATCH = 8, LEAK_ONE_IN = 1000 };
enum way {
  COUNTER,
  TOTAL,
  NAME,
  ROOMY,
  LABEL,
  SCOPED,
  SIZES,
  SCATTERED,
  CROSSED,
  PIPED,
  BATCHED,
  LEAKING,
  GROWING,
  FLAT,
  MUTEX,
  WAYS
};
static const char *const way_names[WAYS] = {"counter", "total",   "name",      "roomy",   "labelled",
                                            "scoped",  "sizes",   "scattered", "crossed", "piped",
                                            "batched", "leaking", "growing",   "flat",    "mutex"};

static enum way way;
static uint64_t threads, pairs, rounds, live, work_steps;
static pthread_barrier_t barrier;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static double slowdowns[MOST_ROUNDS], *latencies;

static double now(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}

static inline uint64_t mix(uint64_t word) { return word *= 0x9e3779b97f4a7c15, word ^ word >> 29; }

static __attribute__((noinline)) void compute(uint64_t steps) {
  for (uint64_t step = 0, word = 1; step < steps; step++) {
    word = mix(word);
    __asm__ volatile("" : "+r"(word));
  }
}

/* 256 bytes apart like a device allocator's, in a range for each thread; or anywhere. */
static inline void *address(uint64_t thread, uint64_t block) {
  uint64_t in_order = (thread + 1) << 44 | block << 8;
  return (void *)(way == SCATTERED ? mix(in_order) : in_order);
}

static inline void allocate(uint64_t thread, uint64_t block) {
  void *at = address(thread, block);
  if (way == LABEL) {
    LABELLED(at, 4096, block & 1 ? "weights" : "gradients");
  } else if (way == SCOPED) {
    IN_SCOPE(at, 4096, block & 1 ? "weights" : "gradients", thread + 1);
  } else {
    ALLOC(at, way == GROWING ? 4096 + block : way == SIZES ? mix(block + (thread << 32)) % 65536 : 4096);
  }
}

/* The counter must be current when a hook returns, and a pool that keeps making peaks needs its live bytes so. */
static inline void without_a_ledger(void) {
  static _Alignas(128) int64_t live_bytes[16];
  __atomic_fetch_add(&__total_bytes_allocated_remote, 4096, __ATOMIC_SEQ_CST);
  if (way == COUNTER) return;
  __atomic_fetch_add(live_bytes, 4096, __ATOMIC_SEQ_CST);
  compute(work_steps * BETWEEN_HOOKS_NS / WORK_NS);
  __atomic_fetch_sub(live_bytes, 4096, __ATOMIC_SEQ_CST);
}

static inline void pair(uint64_t thread, uint64_t block) {
  if (way <= TOTAL) return without_a_ledger();
  if (way == MUTEX) pthread_mutex_lock(&mutex);
  allocate(thread, block);
  if (way == BATCHED) {
    for (uint64_t n = 0; n < BATCH && block % BATCH == BATCH - 1; n++) FREE(address(thread, block - live - n));
  } else if (way != LEAKING || (block + 61 * thread) % LEAK_ONE_IN != 0) {
    FREE(address(way == CROSSED ? (thread + 1) % threads : thread, block - live));
  }
  if (way == MUTEX) pthread_mutex_unlock(&mutex);
}

/* Keeps threads within a lap of each other, so that one frees only what its neighbour has made. */
static void finish_lap(void) {
  static uint64_t arrivals;
  uint64_t all = (__atomic_fetch_add(&arrivals, 1, __ATOMIC_ACQ_REL) / threads + 1) * threads;
  while (__atomic_load_n(&arrivals, __ATOMIC_ACQUIRE) < all) compute(8);
}

/* An even thread allocates, and hands the block through a short queue to the next, which frees it. */
static void pass_on(uint64_t thread, uint64_t *block) {
  static _Alignas(128) uint64_t steps[MOST_THREADS][16];
  uint64_t own = *steps[thread], lead = thread % 2 ? 0 : PIPE_DEPTH;
  while (own >= __atomic_load_n(steps[thread ^ 1], __ATOMIC_ACQUIRE) + lead) compute(8);
  if (block && thread % 2) FREE(address(thread - 1, (*block)++));
  if (block && thread % 2 == 0) allocate(thread, (*block)++);
  __atomic_store_n(steps[thread], own + 1, __ATOMIC_RELEASE);
}

/* Without `block` there are no hooks. With `times`, each pair is timed. */
static double round_of(uint64_t thread, uint64_t *block, double *times) {
  /* Lets a viewer catch up, so that no round is made cheaper by dropping events. */
  if (getenv("TRACY_PORT")) usleep(300000);
  pthread_barrier_wait(&barrier);
  double start = now(CLOCK_MONOTONIC);
  for (uint64_t i = 0; i < pairs; i++) {
    if (way == CROSSED && i % LIVE == 0) finish_lap();
    compute(work_steps);
    if (times) times[i] = now(CLOCK_MONOTONIC);
    if (way == PIPED) pass_on(thread, block);
    if (way != PIPED && block) pair(thread, (*block)++);
    if (times) times[i] = now(CLOCK_MONOTONIC) - times[i];
  }
  pthread_barrier_wait(&barrier);
  return now(CLOCK_MONOTONIC) - start;
}

static void *work(void *argument) {
  uint64_t thread = (uintptr_t)argument, block = 0;
  for (; block < live; block++) allocate(thread, block);
  if (way >= FLAT) return round_of(thread, &block, NULL), NULL;
  round_of(thread, &block, NULL);
  for (uint64_t round = 0; round < rounds; round++) {
    double bare = round_of(thread, NULL, NULL), hooked = round_of(thread, &block, NULL);
    if (thread == 0) slowdowns[round] = hooked / bare;
  }
  round_of(thread, &block, latencies + thread * pairs);
  return NULL;
}

static int ascending(const void *a, const void *b) { return *(const double *)a > *(const double *)b ? 1 : -1; }

static uint64_t steps_of_work(void) {
  const uint64_t steps = 2000000;
  double best = 1e18;
  for (int attempt = 0; attempt < 9; attempt++) {
    double start = now(CLOCK_MONOTONIC);
    compute(steps);
    double taken = now(CLOCK_MONOTONIC) - start;
    if (taken < best) best = taken;
  }
  return WORK_NS * steps / best;
}

int main(int argc, char **argv) {
  while (argc > 2 && way < WAYS && strcmp(argv[1], way_names[way]) != 0) way++;
  threads = argc > 2 && way < WAYS ? strtoul(argv[2], NULL, 10) : 0;
  pairs = (argc > 3 ? strtoull(argv[3], NULL, 10) : 100000) / LIVE * LIVE;
  rounds = argc > 4 ? strtoul(argv[4], NULL, 10) : 11;
  if (threads < 1 || threads > MOST_THREADS || (way == PIPED && threads % 2) || !pairs || rounds < 1 ||
      rounds > MOST_ROUNDS)
    return fputs("usage: WAY THREADS [PAIRS [ROUNDS]]\n", stderr), 2;
  live = way >= FLAT ? LIVE / threads : LIVE;
  work_steps = way >= FLAT ? 0 : steps_of_work();
  latencies = calloc(threads * pairs, sizeof *latencies);
#ifdef RAW_TRACY
  while (!___tracy_connected()) usleep(1000);
#endif

  /* An earlier peak that the rest stays far below. */
  if (way == ROOMY) ALLOC((void *)8, INT64_C(1) << 40), FREE((void *)8);
  pthread_t workers[MOST_THREADS];
  pthread_barrier_init(&barrier, NULL, threads);
  for (uintptr_t i = 0; i < threads; i++) pthread_create(&workers[i], NULL, work, (void *)i);
  for (uintptr_t i = 0; i < threads; i++) pthread_join(workers[i], NULL);
  if (way >= FLAT) return printf("%.0f\n", now(CLOCK_PROCESS_CPUTIME_ID) / (threads * pairs)), 0;
  qsort(slowdowns, rounds, sizeof *slowdowns, ascending);
  qsort(latencies, threads * pairs, sizeof *latencies, ascending);
  printf("%.2f %.1f\n", slowdowns[rounds / 2], latencies[threads * pairs / 1000 * 999] / 1e3);
}
