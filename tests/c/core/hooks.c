/* The hooks and the rest of the memory API, used well and badly. */

#include <errno.h>
#include <poll.h>
#include <pthread.h>

#include "cases.h"

static accmon_pool_stats_t stats_of(const char *name) {
  accmon_pool_stats_t stats = {.size = sizeof stats};
  CHECK(accmon_pool_stats(accmon_pool(name), &stats));
  return stats;
}

CASE(every_hook) {
  accmon_local_memory_alloc(AT(16), 8000);
  accmon_local_memory_alloc(AT(32), 1);
  accmon_local_memory_free(AT(32));
  accmon_remote_memory_alloc("gpu0", AT(0), 1000000);
  accmon_remote_memory_alloc_labelled("gpu0", AT(16), 200000, "weights");
  accmon_remote_memory_alloc("gpu0", AT(32), 30000);
  accmon_remote_memory_alloc("gpu0", AT(48), 4000);
  accmon_remote_memory_alloc("gpu0", AT(64), 0);
  accmon_remote_memory_free("gpu0", AT(0));
  accmon_remote_memory_evict("gpu0", AT(32), 30000);
  accmon_remote_memory_evict_no_copy("gpu0", AT(48), 4000);
  accmon_remote_memory_alloc_nursery(AT(0), 500);
  accmon_remote_memory_alloc_nursery(AT(8), 60);
  accmon_remote_memory_free_nursery(AT(0));
  accmon_memcpy_to_remote(7);
  accmon_memcpy_from_remote(9);
  accmon_emit_remote_gc();
}

CASE(misuse) {
  accmon_remote_memory_alloc("gpu0", AT(16), 100);
  accmon_remote_memory_alloc("gpu0", AT(16), 30);
  accmon_remote_memory_free("other\033[2J", AT(16));
  accmon_remote_memory_evict("gpu0", AT(17), 5);
  for (int i = 0; i < 1000; i++) accmon_local_memory_free(AT(16));

  accmon_local_memory_alloc(AT(1), -1);
  accmon_remote_memory_alloc(NULL, AT(1), 1);
  accmon_remote_memory_alloc_labelled("gpu0", AT(1), INT64_MIN, "x");
  accmon_remote_memory_free(NULL, AT(16));
  accmon_remote_memory_evict("gpu0", AT(16), -1);
  accmon_remote_memory_alloc_nursery(AT(1), -1);
  accmon_memcpy_to_remote(-1);
  accmon_memcpy_from_remote(-1);
  accmon_out_of_memory(NULL, 1);
  accmon_pool_alloc(0, AT(1), 1);
  accmon_pool_alloc(accmon_pool("gpu0") + 77, AT(1), 1);
  accmon_pool_clear(UINT32_MAX);
}

CASE(counters_are_the_symbols) {
  int64_t *all[] = {&__total_bytes_allocated_local,
                    &__total_bytes_allocated_remote,
                    &__total_bytes_copied_to_remote,
                    &__total_bytes_copied_from_remote,
                    &__total_bytes_evicted_from_remote,
                    &__num_remote_gcs,
                    &__num_evictions};
  for (int i = 0; i < 7; i++) CHECK((uintptr_t)all[i] % 128 == 0);
  accmon_local_memory_alloc(AT(1), 5);
  CHECK(__total_bytes_allocated_local == 5);
  __total_bytes_allocated_local = -1002;
  accmon_local_memory_alloc(AT(2), 2);
  CHECK(__total_bytes_allocated_local == -1000);
}

CASE(names_are_compared_by_content) {
  char *name = malloc(32), *label = malloc(32);
  /* Often enough to reach the paths that only a busy thread takes. */
  for (int i = 0; i < 30000; i++) {
    const char *names[] = {"gpu", "gpu0", "gpu01", "gpu0123", "gpu01234", "gpu01235", ""};
    char *at = name + i / 7 % 9;
    strcpy(at, names[i % 7]);
    sprintf(label, "%d", i % 2);
    accmon_remote_memory_alloc_labelled(at, AT(i), 1, label);
    accmon_remote_memory_alloc(at, AT(i + 1), 1);
    accmon_remote_memory_free(at, AT(i + 1));
    accmon_remote_memory_free(names[i % 7], AT(i));
  }
  free(name), free(label);
  accmon_remote_memory_alloc_labelled("\"\\\n\033[31m\xff", AT(1), 1, "</script>\xfe");
}

static void *churn(void *argument) {
  uintptr_t base = (uintptr_t)argument << 32;
  for (uintptr_t i = 0; i < 50000; i++) {
    accmon_remote_memory_alloc("gpu0", AT(base + i), 10);
    if (i >= 100) accmon_remote_memory_free("gpu0", AT(base + i - 100));
    __atomic_fetch_add(&__total_bytes_allocated_remote, 1, __ATOMIC_RELAXED);
  }
  return NULL;
}

CASE(threads) {
  pthread_t threads[8];
  for (uintptr_t i = 0; i < 8; i++) CHECK(pthread_create(&threads[i], NULL, churn, (void *)i) == 0);
  for (int i = 0; i < 8; i++) pthread_join(threads[i], NULL);
}

CASE(handles) {
  accmon_pool_t device = accmon_pool("gpu0"), nursery = accmon_pool_nursery(device);
  CHECK(nursery == accmon_pool("gpu0/nursery"));
  accmon_pool_alloc(accmon_pool("local"), AT(1), 3);
  accmon_pool_alloc(device, AT(1), 1024 * MIB);
  accmon_pool_alloc(device, AT(2), 50);
  accmon_pool_alloc(device, AT(3), 7);
  accmon_remote_memory_free("gpu0", AT(2));
  accmon_pool_evict(device, AT(3), 7, false);
  accmon_pool_alloc(nursery, AT(2), 512 * MIB);
  accmon_pool_set_driver_bytes(device, 1);
  accmon_pool_set_driver_bytes(device, 4096 * MIB);
  CHECK(stats_of("gpu0").peak_bytes == 1024 * MIB + 57);
  accmon_pool_reset_peak(device);

  for (int i = 0; i < 20000; i++) accmon_remote_memory_alloc_labelled("arena", AT(i), 1, "scratch");
  accmon_pool_clear(accmon_pool("arena"));
  accmon_remote_memory_alloc("arena", AT(5), 2);
}

CASE(snapshots) {
  accmon_pool_t pool = accmon_pool("gpu0");
  accmon_site_t site = accmon_site("Main.hs", 12, "train", NULL);
  accmon_pool_alloc_from(pool, AT(1), 10, accmon_label("kept"), 0, 0, 0);
  accmon_snapshot_t *before = accmon_snapshot_take();
  CHECK(accmon_task_label(9, accmon_label("grown"), site) == 0);
  accmon_remote_memory_alloc_by("gpu0", AT(2), 300, 9);
  accmon_remote_memory_alloc_by("gpu0", AT(3), 20, 8);
  CHECK(accmon_task_label(9, 0, 0) == ((uint64_t)site << 32 | accmon_label("grown")));
  accmon_snapshot_t *after = accmon_snapshot_take(), *change = accmon_snapshot_diff(before, after);

  accmon_holder_t holder = {.size = sizeof holder};
  CHECK(accmon_snapshot_holder(change, 0, 0, &holder));
  CHECK(!strcmp(holder.label, "grown") && !strcmp(holder.file, "Main.hs") && holder.line == 12);
  CHECK(holder.bytes == 300 && holder.blocks == 1);
  CHECK(accmon_snapshot_holder(change, 0, 1, &holder) && !strcmp(holder.label, "(unlabelled)") && !holder.file);
  CHECK(!accmon_snapshot_holder(change, 0, 2, &holder));
  accmon_count_t count = {.size = sizeof count};
  CHECK(accmon_snapshot_counter(change, 1, &count) && count.value == 320);
  CHECK(!strcmp(count.name, "total_bytes_allocated_remote") && !accmon_snapshot_counter(change, 7, &count));

  /* A caller built against an older, shorter struct. */
  accmon_pool_stats_t stats = {.size = offsetof(accmon_pool_stats_t, live_blocks), .live_blocks = -7};
  CHECK(accmon_snapshot_pool(before, 0, &stats) && stats.live_bytes == 10 && stats.live_blocks == -7);

  char start[4];
  size_t length = accmon_snapshot_json(after, start, sizeof start);
  char *json = malloc(length + 1);
  CHECK(strlen(start) == 3 && accmon_snapshot_json(after, json, length + 1) == length);
  fputs(json, stdout);
  free(json);
  accmon_snapshot_free(before), accmon_snapshot_free(after), accmon_snapshot_free(change);
  CHECK(!accmon_snapshot_diff(NULL, NULL) && !accmon_snapshot_pool(NULL, 0, &stats));
}

CASE(scopes_and_watermarks) {
  accmon_pool_t pool = accmon_pool("gpu0");
  accmon_watermark_t watermark = accmon_watermark_new(pool, 1100);
  struct pollfd signal = {.fd = accmon_watermark_arm(watermark), .events = POLLIN};
  accmon_pool_alloc(pool, AT(1), 1000);
  accmon_scope_t outer = accmon_scope_begin(pool);
  accmon_pool_alloc(pool, AT(2), 100);
  CHECK(poll(&signal, 1, 0) == 0);
  accmon_scope_t inner = accmon_scope_begin(pool);
  accmon_pool_alloc(pool, AT(3), 10);
  accmon_pool_free(pool, AT(3));
  CHECK(poll(&signal, 1, 0) == 1);
  CHECK(accmon_watermark_arm(watermark) == signal.fd && poll(&signal, 1, 0) == 0);

  accmon_usage_t usage = {.size = sizeof usage};
  CHECK(accmon_scope_end(inner, &usage) && usage.peak_bytes == 10 && usage.total_bytes == 10 && usage.net_bytes == 0);
  accmon_pool_free(pool, AT(1));
  CHECK(accmon_scope_end(outer, &usage) && usage.peak_bytes == 110 && usage.net_bytes == -900);
  CHECK(!accmon_scope_end(outer, &usage));
  accmon_watermark_free(watermark);
  CHECK(accmon_watermark_arm(watermark) == -1);
}

CASE(out_of_memory) {
  accmon_pool_t pool = accmon_pool("gpu0");
  accmon_pool_alloc(accmon_pool_nursery(pool), AT(0), 64 * MIB);
  for (int i = 1; i <= 20; i++) {
    char label[16];
    sprintf(label, "array %d\n", i);
    accmon_pool_alloc_from(pool, AT(i), i * MIB, accmon_label(label), accmon_site("Net.hs", i, NULL, NULL), 0, 0);
  }
  accmon_out_of_memory("gpu0", 400 * MIB);
  abort();
}

CASE(limits) {
  static char text[1 << 20];
  memset(text, 'x', sizeof text - 1);
  accmon_remote_memory_alloc(text, AT(1), 1);
  accmon_remote_memory_alloc_labelled("0", AT(0), 0, text);
  for (int i = 0; i < 4100; i++) {
    sprintf(text, "%d", i);
    accmon_remote_memory_alloc(text, AT(1), 1);
  }
}

CASE(errno_is_left_alone) {
  close(STDERR_FILENO);
  errno = EDOM;
  for (int i = 0; i < 20000; i++) accmon_local_memory_alloc(AT(i / 2), 1);
  accmon_out_of_memory("local", 1);
  CHECK(errno == EDOM);
}

static long resident_bytes(void) {
  long pages;
  FILE *statm = fopen("/proc/self/statm", "r");
  CHECK(fscanf(statm, "%*d %ld", &pages) == 1);
  fclose(statm);
  return pages * sysconf(_SC_PAGESIZE);
}

/* Prints the most bytes a block at any size from half of N up, and the bytes kept once all are freed. */
CASE(footprint) {
  long count = atol(arguments[0]), stride = atol(arguments[1]), before = resident_bytes(), most = 0;
  for (long i = 1; i <= count; i++) {
    accmon_local_memory_alloc(AT(i * stride), 16);
    if (i >= count / 2 && i % (count / 64) == 0) {
      long each = (resident_bytes() - before) / i;
      if (each > most) most = each;
    }
  }
  for (long i = 1; i <= count; i++) accmon_local_memory_free(AT(i * stride));
  printf("%ld %ld\n", most, resident_bytes() - before);
}
