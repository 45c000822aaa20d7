/* CUDA programs that call the monitor. */
#include <pthread.h>

#include "cases.h"
#include "device.h"

enum { PATIENCE_MS = 100000 };

static accmon_error_t error = {.size = sizeof error};

static accmon_status_t start(accmon_cuda_trace_mode_t mode) { return accmon_cuda_trace_start(mode, &error); }

static uint64_t reported_launches(void) {
  accmon_snapshot_t *snapshot = accmon_snapshot_take();
  accmon_kernel_stats_t row = {.size = sizeof row};
  uint64_t launches = 0;
  for (size_t index = 0; accmon_snapshot_kernel(snapshot, index, &row); index++) launches += row.count;
  accmon_snapshot_free(snapshot);
  return launches;
}

/* An allocator's slab, which the hooks and CUPTI both see. */
CASE(hooks_and_driver) {
  device_start();
  device_alloc(DEVICE, 0x1000, 4000);
  accmon_remote_memory_alloc("gpu", AT(0x1000), 1000);
  accmon_remote_memory_alloc_nursery(AT(0x1400), 500);
  device_copy(TO_DEVICE, 1000);
  accmon_memcpy_to_remote(1000);
  device_launch("k", 1000, 0);
}

static void *launch_elsewhere(void *unused) {
  device_launch("elsewhere", 1000, 0);
  return unused;
}

/* With an argument, the label is set before tracing starts. */
CASE(labels) {
  pthread_t other;
  accmon_label_t solve = accmon_label("solve");
  accmon_site_t site = accmon_site("Main.hs", 12, "main", NULL);
  if (*arguments) accmon_thread_label(solve, 0), accmon_thread_label(0, 0);
  CHECK(start(ACCMON_CUDA_TRACE_KERNELS) == ACCMON_OK);
  device_start();
  device_launch("before", 1000, 0);
  CHECK(cupti_watches_launches() == (*arguments != NULL));
  CHECK(accmon_thread_label(solve, site) == 0);
  device_launch("inside", 1000, 3);
  device_copy(TO_DEVICE, 8);
  device_copy(FILL, 8);
  place.allocates_slowly = true;
  device_alloc(DEVICE, 0x1000, 64);
  CHECK(pthread_create(&other, NULL, launch_elsewhere, NULL) == 0 && pthread_join(other, NULL) == 0);
  CHECK(accmon_thread_label(0, site) == ((uint64_t)site << 32 | solve));
  device_launch("by line", 1000, 0);
  accmon_thread_label(99999, 0);
  device_launch("made up", 1000, 0);
  accmon_thread_label(0, 0);
  device_launch("after", 1000, 0);
}

CASE(expected_failures) {
  accmon_gpu_expect_failures();
  CHECK(start(ACCMON_CUDA_TRACE_KERNELS) == ACCMON_OK);
  device_start();
  device_fail_to_alloc(4096, true);
}

static void launch_late(void) { device_launch("late", 1000, 0); }

CASE(launch_in_an_older_exit_handler) {
  atexit(launch_late);
  device_start();
}

CASE(nested_starts) {
  accmon_cuda_trace_stop();
  CHECK(accmon_cuda_trace_flush(PATIENCE_MS) == ACCMON_OK);
  device_start();
  device_launch("before", 1000, 0);
  for (int round = 0; round < 2; round++) {
    CHECK(start(ACCMON_CUDA_TRACE_KERNELS) == ACCMON_OK && start(ACCMON_CUDA_TRACE_KERNELS) == ACCMON_OK);
    device_alloc(DEVICE, 0x1000 + round, 64);
    accmon_cuda_trace_stop();
    device_launch("inside", 1000, 0);
    accmon_cuda_trace_stop();
    accmon_cuda_trace_stop();
    device_launch("outside", 1000, 0);
    device_free(0x1000 + round);
  }
}

CASE(flush_waits_for_work) {
  CHECK(start(ACCMON_CUDA_TRACE_KERNELS) == ACCMON_OK);
  device_start();
  device_launch("slow", 1000, 20);
  CHECK(accmon_cuda_trace_flush(PATIENCE_MS) == ACCMON_OK && reported_launches() == 1);
  device_launch("stuck", 1000, FOR_EVER);
  CHECK(accmon_cuda_trace_flush(20) == ACCMON_ERROR_TIMEOUT && reported_launches() == 1);
  device_finish_all();
  CHECK(accmon_cuda_trace_flush(PATIENCE_MS) == ACCMON_OK && reported_launches() == 2);
}

CASE(whole_graphs_too_late) {
  device_start();
  device_make_graph(1, "node", 1);
  CHECK(start(7) == ACCMON_ERROR_BAD_ARGUMENT);
  CHECK(start(ACCMON_CUDA_TRACE_WHOLE_GRAPHS) == ACCMON_ERROR_TRACE_MODE);
  CHECK(strstr(error.message, "before CUDA"));
  CHECK(accmon_cuda_trace_start(ACCMON_CUDA_TRACE_KERNELS, NULL) == ACCMON_OK);
  device_launch_graph(0);
}

CASE(whole_graphs_restarted) {
  CHECK(start(ACCMON_CUDA_TRACE_WHOLE_GRAPHS) == ACCMON_OK);
  CHECK(start(ACCMON_CUDA_TRACE_KERNELS) == ACCMON_ERROR_TRACE_MODE);
  device_start();
  device_make_graph(1, "node", 1);
  device_launch_graph(0);
  accmon_cuda_trace_stop();
  device_launch_graph(0);
  device_launch_graph(0);
  CHECK(start(ACCMON_CUDA_TRACE_WHOLE_GRAPHS) == ACCMON_OK);
  device_launch_graph(0);
}

/* The correlation id wraps, and comes back to the very same values. */
CASE(correlation_wraps) {
  CHECK(start(ACCMON_CUDA_TRACE_KERNELS) == ACCMON_OK);
  device_start();
  device_make_graph(1, "node", 1);
  place.call_step = 1 << 30;
  for (int launch = 0; launch < 12; launch++) {
    device_launch_graph(0);
    CHECK(accmon_cuda_trace_flush(PATIENCE_MS) == ACCMON_OK);
  }
}

CASE(start_after_another_profiler) {
  cupti_hold_by_another(true);
  CHECK(start(ACCMON_CUDA_TRACE_KERNELS) == ACCMON_ERROR_TRACE_BUSY);
  cupti_hold_by_another(false);
  CHECK(start(ACCMON_CUDA_TRACE_KERNELS) == ACCMON_OK);
  device_start();
  device_launch("k", 1000, 0);
}

/* A second try must fail in the same way: the first leaves nothing behind. */
CASE(print_status) {
  accmon_status_t status = start(ACCMON_CUDA_TRACE_KERNELS);
  CHECK(status == ACCMON_OK || start(ACCMON_CUDA_TRACE_KERNELS) == status);
  printf("%d %d %s\n", status, error.vendor_code, error.message);
}
