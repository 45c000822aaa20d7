/* Times alloc and free pairs: pairs WAY THREADS LIVE PAIRS [scattered].
 *
 * Each thread keeps LIVE blocks and frees the oldest as it allocates. Prints the nanoseconds that a
 * pair takes each thread, the median of several rounds. With raw_tracy.h it is the Tracy peer.
 */

#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#ifdef RAW_TRACY
#include "tracy/TracyC.h"
#else
#include "accmon.h"
#endif

enum { ROUNDS = 9, MOST_THREADS = 64 };

static uint64_t threads, live, pairs, scattered;
static pthread_barrier_t barrier;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}

/* 256 bytes apart like a device allocator's, in order or scattered, in a range for each thread. */
static inline void *address(uint64_t thread, uint64_t block) {
  const uint64_t mask = 0xfffffffff;
  if (scattered) block = block * 0x5deece66d & mask, block ^= block >> 18;
  return (void *)((thread + 1) << 44 | (block & mask) << 8);
}

#define WAY(name, alloc, release)                                               \
  static void name(uint64_t thread, uint64_t from, uint64_t to) {               \
    for (uint64_t block = from; block < to; block++) {                          \
      void *new = address(thread, block), *old = address(thread, block - live); \
      (void)new, (void)old;                                                     \
      alloc;                                                                    \
      if (block >= live) release;                                               \
    }                                                                           \
  }

#ifdef RAW_TRACY
static const char pool[] = "gpu0";
WAY(by_name, ___tracy_emit_memory_alloc_named(new, 4096, pool), ___tracy_emit_memory_free_named(old, pool))
#else
static accmon_pool_t handle;
static void *volatile allocated;
#define ADD(counter) __atomic_fetch_add(&counter, 4096, __ATOMIC_SEQ_CST)
WAY(adds, ADD(__total_bytes_allocated_remote), ADD(__total_bytes_evicted_from_remote))

/* The least that one thread's pair could do: take a lock twice and add to the counter; and if it is
 * recorded, read the cycle counter twice. */
static int lock;
#define LOCKED(work) \
  (__atomic_exchange_n(&lock, 1, __ATOMIC_ACQUIRE), work, __atomic_store_n(&lock, 0, __ATOMIC_RELEASE))
#ifdef __x86_64__
#define CLOCK __builtin_ia32_rdtsc()
#else
#define CLOCK now()
#endif
WAY(locks, LOCKED(ADD(__total_bytes_allocated_remote)), LOCKED((void)0))
WAY(clocks, LOCKED((ADD(__total_bytes_allocated_remote), CLOCK)), LOCKED(CLOCK))

WAY(by_name, accmon_remote_memory_alloc("gpu0", new, 4096), accmon_remote_memory_free("gpu0", old))
WAY(by_handle, accmon_pool_alloc(handle, new, 4096), accmon_pool_free(handle, old))
WAY(labelled, accmon_remote_memory_alloc_labelled("gpu0", new, 4096, block & 1 ? "weights" : "gradients"),
    accmon_remote_memory_free("gpu0", old))
WAY(heap, allocated = malloc(256), free(allocated))
#endif

static const struct {
  const char *name;
  void (*run)(uint64_t, uint64_t, uint64_t);
} ways[] = {
    {"name", by_name},
#ifndef RAW_TRACY
    {"adds", adds},    {"handle", by_handle}, {"labelled", labelled},
    {"malloc", heap},  {"locks", locks},      {"clocks", clocks},
#endif
};

static void (*run)(uint64_t, uint64_t, uint64_t);
static double rounds[ROUNDS];

/* Left alone, the scheduler may run two new threads in turns on one core, where nothing contends. */
static void take_own_core(uint64_t thread) {
  cpu_set_t allowed, own;
  sched_getaffinity(0, sizeof allowed, &allowed);
  CPU_ZERO(&own);
  for (int core = 0, nth = thread % CPU_COUNT(&allowed); nth >= 0; core++)
    if (CPU_ISSET(core, &allowed) && nth-- == 0) CPU_SET(core, &own);
  sched_setaffinity(0, sizeof own, &own);
}

static void *work(void *argument) {
  uint64_t thread = (uintptr_t)argument;
  if (threads > 1) take_own_core(thread);
  run(thread, 0, live);
  for (int round = 0; round < ROUNDS; round++) {
    /* Lets a viewer catch up, so that no round is made cheaper by dropping events. */
    if (getenv("TRACY_PORT")) usleep(400000);
    pthread_barrier_wait(&barrier);
    double start = now();
    run(thread, live + round * pairs, live + (round + 1) * pairs);
    pthread_barrier_wait(&barrier);
    if (thread == 0) rounds[round] = (now() - start) / pairs;
  }
  return NULL;
}

static int ascending(const void *a, const void *b) { return *(const double *)a > *(const double *)b ? 1 : -1; }

static int has_option(int argc, char **argv, const char *option) { return argc > 5 && strcmp(argv[5], option) == 0; }

int main(int argc, char **argv) {
  for (size_t i = 0; argc > 4 && i < sizeof ways / sizeof *ways; i++)
    if (strcmp(argv[1], ways[i].name) == 0) run = ways[i].run;
  threads = run ? strtoul(argv[2], NULL, 10) : 0;
  if (threads < 1 || threads > MOST_THREADS) return fputs("usage: WAY THREADS LIVE PAIRS [OPTION]\n", stderr), 2;
  live = strtoull(argv[3], NULL, 10);
  pairs = strtoull(argv[4], NULL, 10);
  scattered = has_option(argc, argv, "scattered");
#ifdef RAW_TRACY
  while (!___tracy_connected()) usleep(1000);
#else
  handle = accmon_pool("gpu0");
#endif

  /* The work is never on the main thread, so the C library cannot take its single-thread short cuts. */
  pthread_t workers[MOST_THREADS];
  pthread_barrier_init(&barrier, NULL, threads);
  for (uintptr_t i = 0; i < threads; i++) pthread_create(&workers[i], NULL, work, (void *)i);
  for (uintptr_t i = 0; i < threads; i++) pthread_join(workers[i], NULL);
  qsort(rounds, ROUNDS, sizeof *rounds, ascending);
  printf("%.2f\n", rounds[ROUNDS / 2]);
}
