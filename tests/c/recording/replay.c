/* Programs whose recording must replay to what their ledger says. */
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "cases.h"

/* Every memory hook, misuse included, in an order that the seed decides. */
static void churn(unsigned seed, int calls) {
  static const char *pools[] = {"gpu0", "gpu1", "local", "gpu0/nursery"};
  static const char *labels[] = {NULL, "a", "b", "c\xff"};
  for (int i = 0; i < calls; i++) {
    const char *name = pools[rand_r(&seed) % 4], *label = labels[rand_r(&seed) % 4];
    const void *address = AT(rand_r(&seed) % 200 * 4096);
    int64_t bytes = rand_r(&seed) % 100000 - 100;
    int choice = rand_r(&seed) % 1000;
    /* A key has one label and site, since a report gives an array its first ones and the ledger does not. */
    int key = choice % 7;
    accmon_pool_t pool = accmon_pool(name);
    if (choice < 250)
      accmon_remote_memory_alloc_labelled(name, address, bytes, label);
    else if (choice < 450)
      accmon_pool_alloc_from(pool, address, bytes, accmon_label(key ? labels[key % 4] : label),
                             accmon_site("M.hs", (key ? key : choice) % 3, "f", NULL), key, 0);
    else if (choice < 750)
      accmon_remote_memory_free(name, address);
    else if (choice < 900)
      accmon_pool_evict(pool, address, bytes, choice % 2);
    else if (choice < 930)
      accmon_memcpy_to_remote(bytes);
    else if (choice < 960)
      accmon_memcpy_from_remote(bytes);
    else if (choice < 997)
      accmon_emit_remote_gc();
    else if (choice < 999)
      accmon_pool_clear(pool);
    else
      accmon_pool_reset_peak(pool);
  }
}

static void *churn_thread(void *seed) {
  churn((uintptr_t)seed, 20000);
  return NULL;
}

static void churn_on_threads(void) {
  pthread_t threads[4];
  for (uintptr_t i = 0; i < 4; i++) CHECK(pthread_create(&threads[i], NULL, churn_thread, (void *)i) == 0);
  for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
}

static void print_snapshot(void) {
  static char json[1 << 20];
  CHECK(accmon_snapshot_json(accmon_snapshot_take(), json, sizeof json) < sizeof json);
  puts(json);
  fflush(stdout);
}

CASE(threads) {
  churn_on_threads();
  __num_evictions += 1000;
}

/* SIGNAL: prints the ledger's snapshot, and dies. */
CASE(die) {
  churn_on_threads();
  print_snapshot();
  raise(atoi(arguments[0]));
}

/* Allocates one byte at a time for ever, and says how many calls have returned. */
CASE(until_killed) {
  for (int64_t calls = 1;; calls++) {
    accmon_remote_memory_alloc("gpu0", AT(calls % 2), 1);
    accmon_remote_memory_free("gpu0", AT(calls % 2));
    if (calls % 1000 == 0) dprintf(1, "%ld\n", (long)calls);
  }
}

CASE(bytes_one_by_one) {
  for (int i = 0; i < 50000; i++) accmon_remote_memory_alloc("gpu0", AT(i), 1);
}

CASE(file_size_limit) {
  CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){100000, 100000}) == 0);
  bytes_one_by_one();
}

CASE(forks) {
  accmon_remote_memory_alloc_labelled("gpu0", AT(1), 5000, "gone before");
  accmon_remote_memory_evict("gpu0", AT(1), 5000);
  accmon_remote_memory_free("gpu0", AT(1));
  accmon_remote_memory_alloc_labelled("gpu0", AT(2), 100, "shared");
  pid_t child = fork();
  if (child == 0) {
    accmon_remote_memory_alloc_labelled("gpu0", AT(3), 20, "child's");
    exit(0);
  }
  CHECK(waitpid(child, NULL, 0) == child);
  accmon_remote_memory_alloc_labelled("gpu0", AT(4), 3, "parent's");
  printf("%d %d\n", getpid(), child);
}

/* STATUS */
CASE(exits_with) {
  accmon_remote_memory_alloc_labelled("gpu0", AT(1), 4096, "kept");
  puts("the program's own output");
  exit(atoi(arguments[0]));
}

static void exit_with_signal_number(int number) { _exit(number); }

CASE(handles_signals) {
  const int handled[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1};
  for (int i = 0; i < 5; i++) signal(handled[i], exit_with_signal_number);
  printf("%d at ready\n", getpid());
  fflush(stdout);
  for (;;) pause();
}

/* EVENTS LIVE KEYED: for the benchmark. Each array is new, and one in 16 is evicted, not freed. */
CASE(many_events) {
  int64_t events = atoll(arguments[0]), live = atoll(arguments[1]), keyed = atoll(arguments[2]);
  accmon_pool_t gpu = accmon_pool("gpu0");
  accmon_label_t labels[50];
  for (int i = 0; i < 50; i++) {
    char name[16];
    snprintf(name, sizeof name, "array %d", i);
    labels[i] = accmon_label(name);
  }
  unsigned seed = 1;
  for (int64_t i = 0; i < (events + live) / 2; i++) {
    const void *address = AT(i % live * 65536);
    if (i >= live && i % 16 == 0)
      accmon_pool_evict(gpu, address, 4096, true);
    else if (i >= live)
      accmon_pool_free(gpu, address);
    accmon_pool_alloc_from(gpu, address, rand_r(&seed) % 65536, labels[rand_r(&seed) % 50], 0, keyed ? i + 1 : 0, 0);
  }
}
