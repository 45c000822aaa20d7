/* What the test's libc10.so offers in place of tensors. */
#ifndef C10_H
#define C10_H

#include <stddef.h>
#include <stdint.h>

struct c10 {
  void *(*host_alloc)(size_t bytes);
  void (*host_free)(void *ptr);
  void (*map_file)(void *ptr, size_t bytes);
  void *(*device_alloc)(size_t bytes);
  void (*device_free)(void *ptr, size_t bytes);
  /* libtorch's own profiler, which adds up the sizes of the allocations that it is told of. */
  void (*start_profiler)(void);
  int64_t (*profiled_bytes)(void);
};

extern const struct c10 c10;

#endif
