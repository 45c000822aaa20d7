/* Many threads in the hooks at once. */

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <time.h>

#include "cases.h"

enum { THREADS = 4, LIVE = 300 };

static accmon_pool_t gpu;
static long rounds;
static atomic_bool stopping;
static pthread_barrier_t barrier;

static uint64_t mix(uint64_t word) { return word *= 0x9e3779b97f4a7c15, word ^ word >> 29; }

static const void *address(uintptr_t thread, uint64_t block) { return AT((thread + 1) << 40 | block << 10); }

static void start(pthread_t *threads, void *(*work)(void *)) {
  gpu = accmon_pool("gpu0");
  rounds = arguments[0] ? atol(arguments[0]) : 0;
  pthread_barrier_init(&barrier, NULL, THREADS);
  for (uintptr_t i = 0; i < THREADS; i++) CHECK(pthread_create(&threads[i], NULL, work, (void *)i) == 0);
}

static void join(pthread_t *threads) {
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}

/* Random sizes under 100 labels in two pools, each block freed by the next thread a lap later. */
static void *churn(void *argument) {
  uintptr_t thread = (uintptr_t)argument, next = (thread + 1) % THREADS;
  for (long block = 0; !stopping && (!rounds || block < rounds * LIVE); block++) {
    if (block % LIVE == 0 && rounds) pthread_barrier_wait(&barrier);
    char label[16];
    uint64_t random = mix(block << 8 | thread);
    sprintf(label, "array %d", (int)(random >> 32) % 100);
    const char *pool = block % 3 ? "gpu0" : "gpu1";
    /* The second pool keeps making new peaks, for the first half of the rounds. */
    long growth = block % 3 == 0 && (!rounds || block < rounds * LIVE / 2) ? block : 0;
    accmon_remote_memory_alloc_labelled(pool, address(thread, block), random % 5000 + growth, label);
    if (block >= LIVE) accmon_remote_memory_free(pool, address(rounds ? next : thread, block - LIVE));
  }
  return NULL;
}

/* Two tasks a thread, on stripes that threads share, each block with its task's number as its size. */
static void *label_by_scope(void *argument) {
  for (long block = 0; block < rounds; block++) {
    uint64_t task = 1 + 61 * (uintptr_t)argument + block % 2;
    char label[16];
    sprintf(label, "%d", (int)task);
    CHECK(accmon_task_label(task, accmon_label("outer"), 0) == 0);
    CHECK(accmon_task_label(task, accmon_label(label), 0) == accmon_label("outer"));
    accmon_remote_memory_alloc_by("gpu0", address((uintptr_t)argument, block), task, task);
    CHECK(accmon_task_label(task, 0, 0) == accmon_label(label));
  }
  return NULL;
}

CASE(scoped) {
  pthread_t threads[THREADS];
  start(threads, label_by_scope);
  join(threads);
}

CASE(churning) {
  pthread_t threads[THREADS];
  start(threads, churn);
  join(threads);
}

CASE(churning_until_killed) {
  pthread_t threads[THREADS];
  start(threads, churn);
  pause_at("churning");
  stopping = true;
  join(threads);
}

/* Each thread rises by 1,000 bytes and falls back, and all are up together exactly once. */
static void *rise_and_fall(void *argument) {
  uintptr_t thread = (uintptr_t)argument;
  for (long block = 0; block < rounds; block++) {
    int is_the_once = block == rounds / 2;
    accmon_pool_alloc(gpu, address(thread, block), is_the_once ? 1001 : 1000);
    if (is_the_once) pthread_barrier_wait(&barrier);
    accmon_pool_free(gpu, address(thread, block));
  }
  return NULL;
}

/* Prints the scope's peak. */
CASE(one_highest_moment) {
  pthread_t threads[THREADS];
  accmon_pool_t pool = accmon_pool("gpu0");
  accmon_pool_alloc(pool, AT(1), 1000000);
  accmon_pool_free(pool, AT(1));
  accmon_scope_t scope = accmon_scope_begin(pool);
  struct pollfd marks[2];
  for (int i = 0; i < 2; i++)
    marks[i] = (struct pollfd){accmon_watermark_arm(accmon_watermark_new(pool, THREADS * 1001 - 1 + i)), POLLIN, 0};
  start(threads, rise_and_fall);
  join(threads);
  accmon_usage_t usage = {.size = sizeof usage};
  CHECK(accmon_scope_end(scope, &usage) && usage.net_bytes == 0);
  CHECK(poll(marks, 2, 0) == 1 && marks[0].revents);
  printf("%ld\n", (long)usage.peak_bytes);
}

/* Among thousands of holders, so that a snapshot takes many steps. */
static void *wander(void *argument) {
  uintptr_t thread = (uintptr_t)argument;
  for (uint64_t block = 0; !stopping; block++) {
    char label[32];
    sprintf(label, "wanderer %d", (int)(block < 3000 ? block : mix(block) % 6000));
    accmon_remote_memory_alloc_labelled("gpu0", address(thread, block), 1 + mix(block) % 999, label);
    if (block >= 3000) accmon_pool_free(gpu, address(thread, block - 3000));
  }
  return NULL;
}

CASE(snapshots_add_up) {
  pthread_t threads[THREADS];
  start(threads, wander);
  for (int large = 0; large < rounds;) {
    accmon_snapshot_t *snapshot = accmon_snapshot_take();
    accmon_pool_stats_t pool = {.size = sizeof pool};
    accmon_holder_t holder = {.size = sizeof holder};
    accmon_count_t allocated = {.size = sizeof allocated};
    int64_t bytes = 0, blocks = 0;
    size_t holders = 0;
    while (accmon_snapshot_holder(snapshot, 0, holders, &holder))
      bytes += holder.bytes, blocks += holder.blocks, holders++;
    CHECK(accmon_snapshot_pool(snapshot, 0, &pool) && accmon_snapshot_counter(snapshot, 1, &allocated));
    CHECK(bytes == pool.live_bytes && blocks == pool.live_blocks && allocated.value == pool.total_bytes);
    large += holders > 4000;
    accmon_snapshot_free(snapshot);
  }
  stopping = true;
  join(threads);
}

CASE(forking) {
  pthread_t threads[THREADS];
  start(threads, wander);
  for (int i = 0; i < rounds; i++) {
    usleep(10000);
    pid_t child = fork();
    if (child == 0) {
      accmon_pool_stats_t before = {.size = sizeof before}, after = before;
      CHECK(accmon_pool_stats(gpu, &before));
      accmon_pool_alloc(gpu, AT(1), 7);
      CHECK(accmon_pool_stats(gpu, &after) && after.live_bytes == before.live_bytes + 7);
      _exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
  }
  stopping = true;
  join(threads);
}

static void call_a_hook(int signal) {
  static atomic_long calls;
  accmon_pool_alloc(gpu, address(THREADS + signal, calls++), 0);
}

static void *pairs(void *argument) {
  for (uint64_t block = 0; !stopping; block++) {
    accmon_pool_alloc(gpu, address((uintptr_t)argument, block), 64);
    accmon_pool_free(gpu, address((uintptr_t)argument, block));
  }
  return NULL;
}

CASE(interrupted) {
  pthread_t threads[THREADS];
  signal(SIGUSR1, call_a_hook);
  start(threads, pairs);
  for (int i = 0; i < rounds; i++) {
    usleep(500);
    pthread_kill(threads[i % THREADS], SIGUSR1);
    accmon_pool_stats(gpu, NULL);
  }
  stopping = true;
  join(threads);
}
