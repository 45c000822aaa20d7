/* Stands in for libc10.so. Its allocators report as libtorch 2's do, under the same mangled names. */

#include "c10.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#ifndef USAGE_NAME
#define USAGE_NAME "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
#endif

struct device {
  int8_t type, index;
};

static const struct device HOST = {0, -1}, GPU = {1, 1};
static const size_t SEGMENT = 20 << 20;

bool is_profiling(void) __asm__("_ZN3c1022memoryProfilingEnabledEv");
void report_usage(void *, int64_t, size_t, size_t, struct device) __asm__(USAGE_NAME);
void report_out_of_memory(int64_t, size_t, size_t,
                          struct device) __asm__("_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE");

static bool profiler_is_on;
static int64_t profiled;

bool is_profiling(void) { return profiler_is_on; }

void report_usage(void *ptr, int64_t bytes, size_t in_use, size_t reserved, struct device device) {
  (void)ptr, (void)in_use, (void)reserved, (void)device;
  if (profiler_is_on && bytes > 0) profiled += bytes;
}

void report_out_of_memory(int64_t bytes, size_t in_use, size_t reserved, struct device device) {
  (void)in_use, (void)reserved, (void)device;
  if (profiler_is_on) profiled += bytes;
}

/* The host's allocator knows only the sizes of blocks that it made while profiling. */
static struct {
  void *ptr;
  size_t bytes;
} sizes[64];
static size_t host_count, host_bytes;

static void *host_alloc(size_t bytes) {
  void *ptr;
  if (posix_memalign(&ptr, 64, bytes) != 0) abort();
  if (is_profiling()) {
    sizes[host_count].ptr = ptr;
    sizes[host_count++].bytes = bytes;
    report_usage(ptr, bytes, host_bytes += bytes, 0, HOST);
  }
  return ptr;
}

static void host_free(void *ptr) {
  if (is_profiling()) {
    size_t at = 0;
    while (at < host_count && sizes[at].ptr != ptr) at++;
    if (at == host_count) {
      fprintf(stderr, "warning: a block of unknown size\n");
    } else {
      sizes[at].ptr = NULL;
      report_usage(ptr, -(int64_t)sizes[at].bytes, host_bytes -= sizes[at].bytes, 0, HOST);
    }
  }
  free(ptr);
}

static void map_file(void *ptr, size_t bytes) { report_usage(ptr, bytes, 0, bytes, HOST); }

/* One segment, which is kept. A device's allocator reports whether or not anything profiles. */
static size_t device_bytes, next_address = 0x700000000000;

static void *device_alloc(size_t bytes) {
  if (device_bytes + bytes > SEGMENT) {
    report_out_of_memory(bytes, device_bytes, SEGMENT, GPU);
    return NULL;
  }
  void *ptr = (void *)(next_address += SEGMENT);
  report_usage(ptr, bytes, device_bytes += bytes, SEGMENT, GPU);
  return ptr;
}

static void device_free(void *ptr, size_t bytes) {
  report_usage(ptr, -(int64_t)bytes, device_bytes -= bytes, SEGMENT, GPU);
}

static void start_profiler(void) { profiler_is_on = true; }

static int64_t profiled_bytes(void) { return profiled; }

/* libtorch allocates tens of megabytes as it registers its operators. */
__attribute__((constructor)) static void register_operators(void) {
  for (int i = 0; i < 20000; i++) {
    void *volatile entry = malloc(2000);
    free(entry);
  }
}

const struct c10 c10 = {host_alloc, host_free, map_file, device_alloc, device_free, start_profiler, profiled_bytes};
