/* Tracy's memory hooks, with the arguments that Accelerate imports them with. They are weak, so that
 * a Tracy client of the program's own keeps its names. */

#include "accmon.h"

#define WEAK __attribute__((weak))

WEAK void ___tracy_emit_memory_alloc_named(const void *ptr, size_t bytes, int secure, const char *pool) {
  accmon_track_alloc(pool, ptr, (int64_t)bytes);
}

WEAK void ___tracy_emit_memory_free_named(const void *ptr, int secure, const char *pool) {
  accmon_remote_memory_free(pool, ptr);
}

WEAK void ___tracy_emit_memory_alloc(const void *ptr, size_t bytes, int secure) {
  accmon_track_alloc("local", ptr, (int64_t)bytes);
}

WEAK void ___tracy_emit_memory_free(const void *ptr, int secure) { accmon_remote_memory_free("local", ptr); }
