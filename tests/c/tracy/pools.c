#include "common.h"

CASE(every_hook) {
  accmon_local_memory_alloc(AT(0x10), 11);
  accmon_local_memory_alloc(AT(0x20), 22);
  accmon_local_memory_free(AT(0x10));
  accmon_remote_memory_alloc("gpu0", AT(0x10), 100);
  accmon_remote_memory_alloc_labelled("gpu0", AT(0x20), 2048, "weights");
  accmon_remote_memory_alloc("gpu0", AT(0x30), 300);
  accmon_remote_memory_alloc("gpu1", AT(0x10), 400);
  accmon_remote_memory_free("gpu0", AT(0x30));
  accmon_remote_memory_evict("gpu0", AT(0x20), 2048);
  accmon_remote_memory_alloc_nursery(AT(0x30), 300);
  accmon_remote_memory_alloc_nursery(AT(0x40), 5);
  accmon_remote_memory_free_nursery(AT(0x40));
  accmon_memcpy_to_remote(7);
  accmon_memcpy_from_remote(9);
  accmon_emit_remote_gc();
  accmon_emit_remote_gc();
  accmon_out_of_memory("gpu1", 1024);
  accmon_mark("done");
  __total_bytes_copied_to_remote += 1000;
}

CASE(misuse) {
  accmon_remote_memory_free("unmatched", AT(1));
  accmon_remote_memory_evict("unmatched", AT(1), 5);
  accmon_remote_memory_alloc("unmatched", AT(1), 10);
  accmon_remote_memory_free("unmatched", AT(2));

  accmon_remote_memory_alloc("twice", AT(1), 10);
  accmon_remote_memory_alloc("twice", AT(1), 20);

  for (int bytes = 1; bytes <= 3; bytes++) {
    accmon_remote_memory_free("offsets", AT(0));
    accmon_remote_memory_alloc("offsets", AT(0), bytes);
  }
  accmon_remote_memory_alloc("offsets", AT(UINTPTR_MAX), 0);
  accmon_local_memory_alloc(NULL, 1);
  accmon_local_memory_free(NULL);
  accmon_local_memory_alloc(NULL, 2);

  accmon_remote_memory_alloc(NULL, AT(1), 1);
  accmon_remote_memory_alloc("twice", AT(2), -1);
}

/* The two blocks that Tracy cannot show as they are. */
CASE(unshowable) {
  accmon_track_alloc("huge", AT(1), INT64_C(1) << 50);
  accmon_track_alloc("ends", AT(0), 1);
  accmon_track_alloc("ends", AT(UINT64_C(1) << 63), 2);
  accmon_remote_memory_free("ends", AT(UINT64_C(1) << 63));
}

CASE(names) {
  char *kept[34];
  for (int i = 1; i <= 100; i++) {
    char *name = strdup(i % 2 ? "one pool" : "%s%n \x1b[2J \xff");
    accmon_remote_memory_alloc(name, AT(i), 1);
    memset(name, 'x', strlen(name));
    if (i % 3)
      free(name);
    else
      kept[i / 3] = name;
  }
  for (int i = 1; i <= 33; i++) free(kept[i]);
  static char longest[4097];
  accmon_remote_memory_alloc(memset(longest, 0xfe, 4096), AT(1), 1);
}

CASE(cleared) {
  accmon_pool_clear(accmon_pool("never used"));
  for (int round = 1; round <= 2; round++) {
    accmon_pool_clear(accmon_pool("arena"));
    accmon_pool_clear(accmon_pool("local"));
    for (int i = 0; i < 10; i++) {
      accmon_remote_memory_alloc("arena", AT(i), round);
      accmon_local_memory_alloc(AT(i), round);
    }
  }
  accmon_remote_memory_alloc("other", AT(1), 7);
  accmon_pool_clear(accmon_pool("arena"));
}

CASE(timed_block) {
  int64_t before = now();
  accmon_remote_memory_alloc("gpu0", AT(1), 1);
  int64_t allocated = now();
  usleep(50 * 1000);
  int64_t freeing = now();
  accmon_remote_memory_free("gpu0", AT(1));
  printf("%ld %ld\n", freeing - allocated, now() - before);
}

CASE(late_viewer) {
  for (int i = 0; i < 100000; i++) accmon_remote_memory_alloc("gpu0", AT(64 * i), i);
  for (int i = 0; i < 100000; i += 2) accmon_remote_memory_free("gpu0", AT(64 * i));
  accmon_local_memory_alloc(AT(1), 5);
  accmon_emit_message_appinfo(TEXT("early"));
  pause_at("filled");
  wait_for_viewer(true);
  accmon_remote_memory_free("gpu0", AT(64));
}

/* Reports frees after making them, so that threads see each other's addresses too early. */
static void *report_late(void *unused) {
  for (int i = 0; i < 20000; i++) {
    accmon_remote_memory_alloc("shared", AT(i % 7), 1 + i % 5);
    if (i % 11) accmon_remote_memory_free("shared", AT(i % 7));
  }
  return unused;
}

CASE(racing_threads) {
  pthread_t threads[4];
  for (int i = 0; i < 4; i++) threads[i] = start_thread(report_late, NULL);
  for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
}
