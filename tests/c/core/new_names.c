/* Programs whose labels, sites and pools are ever new. */

#include <malloc.h>

#include "cases.h"

static const char *numbered(const char *stem, long number) {
  static char name[64];
  sprintf(name, "%s %ld", stem, number);
  return name;
}

static size_t heap_bytes(void) {
  struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

static void leak_late(void) {
  accmon_remote_memory_alloc_labelled("gpu0", AT(64), 8 * MIB, "kv-cache");
  accmon_pool_alloc_from(accmon_pool("late pool"), AT(128), MIB, accmon_label("late label"),
                         accmon_site("late.c", 42, "late_function", NULL), 0, 0);
  accmon_emit_plot("late plot", 1);
}

CASE(labels) {
  long count = atol(arguments[0]);
  size_t early = 0;
  accmon_remote_memory_alloc_labelled("gpu0", AT(1), 5, "from the start");
  for (long i = 0; i < count; i++) {
    accmon_remote_memory_alloc_labelled("gpu0", AT(64), 64, numbered("batch", i));
    accmon_remote_memory_free("gpu0", AT(64));
    accmon_source_location_t location = {numbered("step", i), "main", "steps.c", 1, 0};
    if (i % 4 == 0) accmon_emit_zone_end(accmon_emit_zone_begin(&location, 1));
    if (i == count / 2) early = heap_bytes();
  }
  CHECK(heap_bytes() < early + early / 4 && heap_bytes() < 16 * MIB);
  leak_late();
}

/* Past every limit, with a scope and a snapshot that are kept all the while. */
CASE(handles) {
  accmon_pool_t pool = accmon_pool("gpu0");
  accmon_label_t first = accmon_label("first"), old[50];
  accmon_snapshot_t *snapshot = NULL;
  for (long i = 0; i < 420000; i++) {
    accmon_label_t label = accmon_label(numbered("batch", i));
    accmon_site_t site = accmon_site("steps.c", i, "main", NULL);
    CHECK(label && site);
    accmon_pool_alloc_from(pool, AT(64), 64, label, site, 0, 0);
    if (i == 110000) accmon_task_label(7, label, site);
    if (i == 110001) snapshot = accmon_snapshot_take();
    if (i >= 110002 && i < 110052) old[i - 110002] = label;
    accmon_pool_free(pool, AT(64));
  }
  accmon_holder_t holder = {.size = sizeof holder};
  CHECK(accmon_snapshot_holder(snapshot, 0, 0, &holder) && strcmp(holder.label, "batch 110001") == 0);
  accmon_snapshot_free(snapshot);
  accmon_pool_alloc_from(pool, AT(1), 1, first, 0, 0, 0);
  accmon_pool_alloc_from(pool, AT(2), 2, 0, 0, 0, 7);
  /* A scope does not take a handle that has given way. */
  accmon_label_t *stale = old;
  while (accmon_task_label(9, *stale, 0), accmon_task_label(9, 0, 0)) CHECK(++stale < old + 50);
  accmon_pool_alloc_from(pool, AT(3), 3, *stale, 0, 0, 0);
  leak_late();
}

CASE(pools) {
  accmon_pool_t first = accmon_pool("gpu0");
  for (long i = 0; i < 20000; i++) {
    const char *name = numbered("arena", i);
    accmon_remote_memory_alloc_labelled(name, AT(64), 64, "scratch");
    if (i % 2) accmon_pool_free(accmon_pool(name), AT(64));
    if (i % 2 == 0 && i != 5000) accmon_remote_memory_free(name, AT(64));
  }
  accmon_pool_alloc(first, AT(1), 1);
  leak_late();
}

/* The limit is reached by labels that are in use, and then they all go. */
CASE(after_a_flood) {
  for (long i = 0; i < 210000; i++) accmon_remote_memory_alloc_labelled("gpu0", AT(i << 8), 1, numbered("row", i));
  accmon_pool_clear(accmon_pool("gpu0"));
  leak_late();
}

CASE(arena_rewinds) {
  accmon_pool_t arena = accmon_pool("arena");
  for (long i = 0; i < 30000; i++) accmon_pool_alloc(arena, AT(i * 100), 100);
  CHECK(accmon_pool_free_range(arena, AT(8150), 100) == 1);
  CHECK(accmon_pool_free_range(arena, AT(8000), 9000) == 89);
  CHECK(accmon_pool_free_range(arena, AT(0), 0) == 0);
  CHECK(accmon_pool_free_range(arena, AT(1000000), INT64_MAX) == 20000);
}
