/* Programs that outrun the size limit. */
#include "cases.h"

static void requests(int count) {
  for (int i = 0; i < count; i++) {
    accmon_remote_memory_alloc_labelled("gpu0", AT(2), 50 * MIB, "request");
    accmon_remote_memory_free("gpu0", AT(2));
  }
}

/* The host's peak is in the middle of the run, and the device runs out at its end. */
CASE(late_trouble) {
  accmon_mark("beginning");
  accmon_remote_memory_alloc_labelled("gpu0", AT(1), 900 * MIB, "weights");
  requests(20000);
  accmon_mark("middle");
  accmon_remote_memory_alloc_labelled("local", AT(1), 77 * MIB, "spike");
  accmon_remote_memory_free("local", AT(1));
  requests(20000);
  accmon_mark("end");
  accmon_remote_memory_alloc_labelled("gpu0", AT(3), 8192 * MIB, "oversized request");
  accmon_out_of_memory("gpu0", 8192 * MIB);
}

/* COUNT KEPT: each block has a label of its own, and the last KEPT are live. */
CASE(new_labels) {
  for (int i = 0, kept = atoi(arguments[1]); i < atoi(arguments[0]); i++) {
    char label[32];
    snprintf(label, sizeof label, "batch %d", i);
    accmon_remote_memory_alloc_labelled("gpu0", AT(i), 64, label);
    if (i >= kept) accmon_remote_memory_free("gpu0", AT(i - kept));
  }
}

/* COUNT: each small block has a label of its own, and some are freed long after. */
CASE(many_leaks) {
  for (int i = 0; i < atoi(arguments[0]); i++) {
    char label[32];
    snprintf(label, sizeof label, "request %d", i);
    accmon_remote_memory_alloc_labelled("gpu0", AT(i), i == 3000 ? MIB : 64, label);
    if (i % 4 == 3) accmon_remote_memory_free("gpu0", AT(i / 2));
  }
}

CASE(many_pools) {
  for (int i = 0; i < 4000; i++) {
    char name[32];
    snprintf(name, sizeof name, "arena %d", i);
    accmon_remote_memory_alloc(name, AT(1), 1);
  }
}

CASE(long_label) {
  char label[4000] = {0};
  memset(label, 'x', sizeof label - 1);
  accmon_remote_memory_alloc_labelled("gpu0", AT(1), 64, label);
  requests(10000);
}

/* EVENTS ROUNDS: every block has a new label, and round N leaks N MiB. It ends only if killed. */
CASE(soak) {
  const int64_t rounds = atoll(arguments[1]), pairs = atoll(arguments[0]) / 2 / rounds, live = 1000;
  char label[32];
  for (int64_t i = 0;; i++) {
    snprintf(label, sizeof label, "batch %ld", (long)i);
    accmon_remote_memory_alloc_labelled("gpu0", AT(i), 256, label);
    if (i >= live) accmon_remote_memory_free("gpu0", AT(i - live));
    int64_t round = (i + 1) / pairs;
    if ((i + 1) % pairs != 0 || round > rounds) continue;
    if (round == rounds / 2) {
      accmon_remote_memory_alloc_labelled("gpu0", AT(-1), 1024 * 1024 * MIB, "spike");
      accmon_remote_memory_free("gpu0", AT(-1));
    }
    snprintf(label, sizeof label, "leak %ld", (long)round);
    accmon_remote_memory_alloc_labelled("gpu0", AT(-round - 1), round * MIB, label);
    pause_at(label);
  }
}
