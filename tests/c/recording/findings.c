/* Programs on which a report or a gate is easily wrong. None of them sleeps to be understood. */
#include <signal.h>
#include <sys/wait.h>

#include "cases.h"

#define GIB (1024 * MIB)
#define HERE accmon_site(__FILE__, __LINE__, __func__, NULL)

static const void *get(const char *pool, int64_t bytes, const char *label) {
  static uintptr_t next = 4096;
  const void *block = AT(next);
  next += bytes + 1;
  accmon_remote_memory_alloc_labelled(pool, block, bytes, label);
  return block;
}

static void put(const char *pool, const void *block) { accmon_remote_memory_free(pool, block); }

static void use(const char *pool, int64_t bytes, const char *label) { put(pool, get(pool, bytes, label)); }

/* STEPS: a cache of 500 entries. */
CASE(cache) {
  static const void *entries[500];
  for (int step = 0; step < atoi(arguments[0]); step++) {
    const void **entry = &entries[step % 500];
    use("gpu0", 6 * MIB, "input");
    if (*entry) put("gpu0", *entry);
    *entry = get("gpu0", MIB, "plans");
  }
}

CASE(leak_after_a_busy_host) {
  for (int record = 0; record < 10000; record++) use("local", 2000, NULL);
  for (int step = 0; step < 200; step++) {
    const void *scratch = get("gpu0", 100 * MIB, "scratch");
    get("gpu0", 2 * MIB, "history");
    put("gpu0", scratch);
  }
}

CASE(leak_released_at_shutdown) {
  const void *kept[300];
  for (int step = 0; step < 300; step++) kept[step] = get("gpu0", 2 * MIB, "history");
  for (int step = 0; step < 300; step++) put("gpu0", kept[step]);
}

/* As when a lazy sum is forced at last: the work that follows is like that in each step. */
CASE(leak_amid_tiny_blocks) {
  for (int step = 0; step < 40; step++) {
    use("gpu0", 1024, "scalar");
    get("gpu0", 2 * MIB, "history");
  }
  for (int step = 0; step < 40; step++) use("gpu0", 1024, "scalar");
}

CASE(leak_past_capacity) {
  accmon_pool_t gpu = accmon_pool("gpu0");
  for (int step = 0; step < 300; step++) {
    if (step >= 50) accmon_pool_evict(gpu, AT(step % 50 * GIB), 2 * MIB, true);
    accmon_pool_alloc_from(gpu, AT(step % 50 * GIB), 2 * MIB, accmon_label("history"), 0, step + 1, 0);
  }
}

CASE(load_and_serve) {
  for (int layer = 0; layer < 200; layer++) get("gpu0", 50 * MIB, "weights");
  for (int request = 0; request < 30; request++) use("gpu0", 20 * MIB, "scratch");
}

CASE(random_batches) {
  for (int step = 0; step < 60; step++) {
    const void *held[200];
    for (int layer = 0; layer < 200; layer++) {
      char label[16];
      snprintf(label, sizeof label, "op %d", layer);
      held[layer] = get("gpu0", MIB + rand() % (9 * MIB), label);
    }
    for (int layer = 0; layer < 200; layer++) put("gpu0", held[layer]);
  }
}

CASE(three_steps) {
  for (int step = 0; step < 3; step++) {
    use("gpu0", 9 * MIB, "scratch");
    get("gpu0", 4 * MIB, "history");
  }
}

CASE(stream) {
  const void *pieces[100];
  for (int piece = 0; piece < 100; piece++) {
    if (piece >= 4) accmon_remote_memory_evict("gpu0", pieces[piece - 4], 64 * MIB);
    pieces[piece] = get("gpu0", 64 * MIB, "piece");
  }
  for (int piece = 96; piece < 100; piece++) put("gpu0", pieces[piece]);
}

/* Only the first arrival of each array has a label. */
CASE(small_arrays_thrash_more_often) {
  accmon_pool_t gpu = accmon_pool("gpu0");
  for (int turn = 0; turn < 20; turn++) {
    const char *name = turn % 2 ? "odd" : "even";
    accmon_pool_alloc_from(gpu, AT(8), 8, turn ? 0 : accmon_label("scalar"), 0, 9, 0);
    accmon_pool_alloc_from(gpu, AT(GIB), 100 * MIB, turn > 1 ? 0 : accmon_label(name), 0, 1 + turn % 2, 0);
    if (turn == 19) return;
    accmon_pool_evict(gpu, AT(8), 8, true);
    accmon_pool_evict(gpu, AT(GIB), 100 * MIB, true);
  }
}

/* WANTED_MIB [driver]: every other one of 64 blocks is freed. */
CASE(holes) {
  accmon_pool_t gpu = accmon_pool("gpu0");
  if (arguments[1]) accmon_pool_set_driver_bytes(gpu, 64 * 16 * MIB);
  for (int block = 0; block < 64; block++) accmon_pool_alloc(gpu, AT(block * 16 * MIB), 16 * MIB);
  for (int block = 1; block < 64; block += 2) accmon_pool_free(gpu, AT(block * 16 * MIB));
  accmon_out_of_memory("gpu0", atoi(arguments[0]) * MIB);
}

CASE(recovers_and_then_dies) {
  const void *cached = get("gpu0", 8 * GIB, "cache");
  accmon_out_of_memory("gpu0", GIB);
  put("gpu0", cached);
  get("gpu0", GIB, "batch");
  get("local", 20 * MIB, "staging");
  accmon_out_of_memory("local", 5 * MIB);
  _exit(1);
}

CASE(small_spike_in_a_zone) {
  accmon_zone_t outer = accmon_zone_begin(accmon_site(__FILE__, __LINE__, __func__, "train"), 0);
  accmon_zone_t zone = accmon_zone_begin(accmon_site(__FILE__, __LINE__, __func__, "parse"), 0);
  use("gpu0", 700 * MIB, "parser");
  accmon_emit_zone_end(zone);
  for (int layer = 0; layer < 30; layer++) {
    char label[16];
    snprintf(label, sizeof label, "layer %d", layer);
    get("gpu0", GIB, label);
  }
  for (int step = 0; step < 5; step++) use("gpu0", MIB, "scratch");
  zone = accmon_zone_begin(accmon_site(__FILE__, __LINE__, __func__, "save"), 0);
  use("gpu0", 3 * MIB, "checkpoint");
  accmon_emit_zone_end(zone);
  accmon_emit_zone_end(outer);
  accmon_emit_zone_end(accmon_zone_begin(accmon_site(__FILE__, __LINE__, __func__, "later"), 0));
}

CASE(misuses) {
  accmon_pool_t gpu = accmon_pool("gpu0");
  accmon_pool_alloc_from(gpu, AT(16), 8, accmon_label("old"), HERE, 0, 0);
  accmon_pool_alloc_from(gpu, AT(16), 8, accmon_label("new"), HERE, 0, 0);
  use("gpu1", 1, NULL);
  put("gpu1", get("gpu0", MIB, "astray"));
  put("gpu0", (const char *)get("gpu0", MIB, "inner") + 100);
  for (int round = 0; round < 3; round++) {
    const void *twice = get("gpu0", MIB, "twice");
    put("gpu0", twice);
    put("gpu0", twice);
  }
  put("gpu0", AT(1));
  put("never used", get("gpu0", MIB, "lost"));
}

/* A bump allocator, which keeps no list of its blocks. */
CASE(rewound_arena) {
  accmon_remote_memory_alloc_labelled("gpu0", AT(0), MIB, "level");
  for (int frame = 0; frame < 50; frame++) {
    for (int64_t top = MIB; top < 3 * MIB; top += MIB / 16)
      accmon_remote_memory_alloc_labelled("gpu0", AT(top), MIB / 16, "frame");
    accmon_pool_free_range(accmon_pool("gpu0"), AT(MIB), 2 * MIB);
  }
}

CASE(stale_driver_figure) {
  accmon_pool_set_driver_bytes(accmon_pool("gpu0"), GIB);
  get("gpu0", 3 * GIB, "weights");
}

CASE(trouble_in_many_pools) {
  for (int pool = 0; pool < 40; pool++) {
    char name[16], label[16];
    snprintf(name, sizeof name, "gpu%d", pool);
    for (int step = 0; step < 400; step++) {
      snprintf(label, sizeof label, "list %d", step % 10);
      get(name, pool == 23 ? 9 * MIB : MIB, label);
      use(name, MIB, "scratch");
    }
  }
}

/* The pools stay in use, so that none can give way. */
CASE(leak_past_the_pool_limit) {
  for (int pool = 0; pool < 4100; pool++) {
    char name[16];
    snprintf(name, sizeof name, "pool %d", pool);
    get(name, 0, NULL);
  }
  get("gpu0", GIB, "lost");
}

CASE(label_past_its_limit) {
  static char label[10000];
  memset(label, 'x', sizeof label - 1);
  use("gpu0", MIB, label);
}

/* Each child is started and waited for in turn. It holds its block until its pipe is closed. */
static pid_t start_worker(const char *pool, int64_t bytes, int is_tidy, int release[2]) {
  int ready[2];
  char byte;
  CHECK(pipe(ready) == 0);
  pid_t child = fork();
  if (child == 0) {
    close(release[1]);
    const void *block = get(pool, bytes, "request");
    close(ready[1]);
    CHECK(read(release[0], &byte, 1) == 0);
    if (!is_tidy) raise(SIGKILL);
    put(pool, block);
    exit(0);
  }
  close(ready[1]);
  CHECK(read(ready[0], &byte, 1) == 0);
  close(ready[0]);
  return child;
}

static void run_workers(int count, const char *pool, int64_t bytes, int is_tidy) {
  int release[2];
  CHECK(pipe(release) == 0);
  while (count--) start_worker(pool, bytes, is_tidy, release);
  close(release[1]);
  while (wait(NULL) > 0) continue;
  close(release[0]);
}

CASE(killed_workers_at_once) { run_workers(3, "gpu0", GIB, 0); }

CASE(killed_workers_in_turn) {
  for (int turn = 0; turn < 3; turn++) run_workers(1, "gpu0", GIB, 0);
}

/* [leak]: the workers share the parent's model. */
CASE(prefork) {
  const void *model = get("local", GIB, "model");
  run_workers(3, "local", 10 * MIB, 1);
  if (!arguments[0]) put("local", model);
}

/* MIB */
CASE(peak_of) { use("gpu0", atoi(arguments[0]) * MIB, "batch"); }
