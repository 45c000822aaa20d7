/* Kinds of memory trouble, each as a small program. */
#include <pthread.h>

#include "cases.h"

/* Three 400 MiB arrays take turns on a device with room for two. */
static void take_turns(const char *labels[3], int keyed) {
  accmon_pool_t gpu = accmon_pool("gpu0");
  accmon_remote_memory_alloc_labelled("gpu0", AT(9), 50 * MIB, "weights");
  for (int turn = 0; turn < 14; turn++) {
    int array = turn % 3;
    if (turn >= 2) accmon_pool_evict(gpu, AT((turn - 2) % 3), 400 * MIB, true);
    if (turn % 5 == 4) accmon_emit_remote_gc();
    accmon_pool_alloc_from(gpu, AT(array), 400 * MIB, accmon_label(labels[array]), 0, keyed ? 0xa0 + array : 0, 0);
    accmon_memcpy_to_remote(400 * MIB);
  }
  accmon_pool_free(gpu, AT(0));
  accmon_pool_free(gpu, AT(1));
}

CASE(thrash) { take_turns((const char *[]){"xs", "ys", "zs"}, 0); }
CASE(thrash_by_key) { take_turns((const char *[]){"tile", "tile", "tile"}, 1); }
CASE(thrash_without_names) { take_turns((const char *[]){NULL, NULL, NULL}, 0); }

CASE(evictions_that_are_not_thrash) {
  accmon_pool_t gpu = accmon_pool("gpu0");
  for (int i = 0; i < 5; i++) accmon_remote_memory_alloc_labelled("gpu0", AT(i), 10, "never back");
  for (int i = 0; i < 5; i++) accmon_remote_memory_evict("gpu0", AT(i), 10);
  accmon_remote_memory_alloc_labelled("gpu0", AT(1), 10, "back for good");
  accmon_remote_memory_evict("gpu0", AT(1), 10);
  accmon_remote_memory_alloc_labelled("gpu0", AT(1), 10, "back for good");
  /* Each array is evicted once, comes back and dies; the next is given its key. */
  for (int i = 0; i < 5; i++) {
    accmon_pool_alloc_from(gpu, AT(7), 10, accmon_label("short-lived"), 0, 42, 0);
    accmon_pool_evict(gpu, AT(7), 10, false);
    accmon_pool_alloc_from(gpu, AT(8), 10, accmon_label("short-lived"), 0, 42, 0);
    accmon_pool_free(gpu, AT(8));
  }
}

CASE(abort_when_full) {
  accmon_remote_memory_alloc_labelled("gpu0", AT(1), 600 * MIB, "activations");
  accmon_remote_memory_alloc_labelled("gpu0", AT(2), 300 * MIB, "weights");
  accmon_remote_memory_alloc_nursery(AT(3), 64 * MIB);
  accmon_out_of_memory("gpu0", 200 * MIB);
  accmon_remote_memory_free("gpu0", AT(2));
  abort();
}

/* Keeps 1 MiB a round, beside a fixed block and a scratch one. */
CASE(lazy_accumulator) {
  accmon_pool_t gpu = accmon_pool("gpu0");
  accmon_site_t site = accmon_site("Loop.hs", 17, "step", NULL);
  accmon_remote_memory_alloc_labelled("gpu0", AT(1000), 64 * MIB, "weights");
  for (int round = 1; round <= 100; round++) {
    char name[32];
    accmon_remote_memory_alloc_labelled("gpu0", AT(1001), 8 * MIB, "scratch");
    accmon_pool_alloc_from(gpu, AT(round), MIB, accmon_label("sum"), site, 0, 0);
    accmon_remote_memory_free("gpu0", AT(1001));
    snprintf(name, sizeof name, "round %d", round);
    accmon_mark(name);
    accmon_mark("round");
  }
}

/* Blocks are freed in batches, ten rounds late. */
CASE(late_finalizers) {
  for (int round = 0; round < 100; round++) {
    accmon_remote_memory_alloc_labelled("gpu0", AT(round), MIB, "sum");
    for (int i = 0; round % 10 == 9 && i < 10; i++) accmon_remote_memory_free("gpu0", AT(round - i));
  }
  accmon_remote_memory_alloc_nursery(AT(1), MIB);
}

CASE(driver_and_nursery) {
  accmon_pool_t gpu = accmon_pool("gpu0");
  accmon_pool_set_driver_bytes(gpu, 2048 * MIB);
  accmon_pool_alloc(accmon_pool_nursery(gpu), AT(2), 512 * MIB);
  accmon_pool_alloc(gpu, AT(1), 1024 * MIB);
  accmon_pool_set_driver_bytes(gpu, 4096 * MIB);
}

CASE(arena) {
  for (int i = 0; i < 1000; i++) accmon_remote_memory_alloc_labelled("arena", AT(i), 100, "old");
  accmon_remote_memory_alloc("other", AT(0), 7);
  accmon_pool_clear(accmon_pool("arena"));
  accmon_remote_memory_alloc_labelled("arena", AT(0), 5, "new");
}

static void *take_the_address(void *unused) {
  accmon_remote_memory_alloc_labelled("gpu0", AT(1), 30, "second");
  return unused;
}

/* The first owner reports its free only after another thread has reported the address as its own. */
CASE(late_free) {
  pthread_t other;
  accmon_remote_memory_alloc_labelled("gpu0", AT(1), 100, "first");
  CHECK(pthread_create(&other, NULL, take_the_address, NULL) == 0);
  pthread_join(other, NULL);
  accmon_remote_memory_free("gpu0", AT(1));
  accmon_remote_memory_free("gpu0", AT(1));
}

CASE(peak_reset) {
  accmon_remote_memory_alloc_labelled("gpu0", AT(1), 900, "warm-up");
  accmon_remote_memory_free("gpu0", AT(1));
  accmon_pool_reset_peak(accmon_pool("gpu0"));
  accmon_remote_memory_alloc_labelled("gpu0", AT(1), 100, "steady");
}

/* POOL BYTES LABEL: holds one block until stdin has a line or ends, and never frees it. */
CASE(hold) {
  accmon_remote_memory_alloc_labelled(arguments[0], AT(1), atoll(arguments[1]), arguments[2]);
  pause_at("holding");
  accmon_mark(arguments[2]);
}
