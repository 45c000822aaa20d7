/* One of each thing that the trace export shows. */

#include "cases.h"

static accmon_zone_t begin(const char *name, uint64_t task) {
  return accmon_zone_begin(accmon_site("Main.hs", 1, "main", name), task);
}

CASE(everything) {
  accmon_zone_t outer = begin("outer", 0);
  accmon_zone_t inner = begin("in \"quotes\" \\ λ", 0);
  accmon_remote_memory_alloc_labelled("gpu0", AT(1), 3 * MIB, "weights");
  usleep(1000);
  accmon_emit_zone_end(inner);
  accmon_zone_t green = begin("green", 9);
  accmon_zone_t overlapping = begin("overlapping", 0);
  usleep(1000);
  accmon_emit_zone_end(outer);
  accmon_remote_memory_evict("gpu0", AT(1), 3 * MIB);
  accmon_emit_plot("loss", 0.25);
  accmon_mark("epoch 1");
  usleep(1000);
  accmon_emit_zone_end(overlapping);
  accmon_emit_zone_end(green);
}
