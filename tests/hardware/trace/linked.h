// The workloads that call the monitor.
#include <cstring>

#include "accmon.h"

static long reported_launches() {
  accmon_snapshot_t *snapshot = accmon_snapshot_take();
  accmon_kernel_stats_t row = {};
  row.size = sizeof row;
  long launches = 0;
  for (size_t index = 0; accmon_snapshot_kernel(snapshot, index, &row); index++) launches += row.count;
  accmon_snapshot_free(snapshot);
  return launches;
}

// Tracing starts after CUDA has. Only empty<1> is launched while it is on.
static void scoped() {
  cudaStream_t stream = new_stream();
  cudaGraphExec_t older = capture(stream, empty<1>, 2);
  empty<0><<<1, 1>>>();
  OK(accmon_cuda_trace_start(ACCMON_CUDA_TRACE_WHOLE_GRAPHS, nullptr) != ACCMON_ERROR_TRACE_MODE);
  for (int round = 0; round < 2; round++) {
    OK(accmon_cuda_trace_start(ACCMON_CUDA_TRACE_KERNELS, nullptr));
    empty<1><<<1, 1>>>();
    OK(cudaGraphLaunch(older, stream));
    accmon_cuda_trace_stop();
    empty<0><<<1, 1>>>();
  }
  printf("{\"launches\": %ld}\n", reported_launches());
}

// The device is never idle, and nothing asks for a flush.
static void steady() {
  cudaEvent_t ends[2];
  for (cudaEvent_t &end : ends) OK(cudaEventCreate(&end));
  long most_behind = 0;
  for (long launch = 0; launch < 200; launch++) {
    spin<<<1, 1>>>(10'000'000);
    OK(cudaEventRecord(ends[launch % 2]));
    OK(cudaEventSynchronize(ends[(launch + 1) % 2]));
    most_behind = std::max(most_behind, launch - reported_launches());
  }
  printf("{\"most_behind_ms\": %ld}\n", 10 * most_behind);
}

// As a server that forks its workers before any of them uses CUDA.
static void fork_first() {
  usleep(300000);
  pid_t child = fork();
  for (int launch = 0; launch < 100000; launch++) empty<0><<<1, 1>>>();
  OK(cudaDeviceSynchronize());
  if (child == 0) exit(0);
  int outcome;
  OK(waitpid(child, &outcome, 0) != child || outcome);
  puts("{}");
}

// Only the five pieces of work in the middle are labelled.
static void labels() {
  cudaStream_t stream = new_stream();
  cudaGraphExec_t graph = capture(stream, empty<1>, 2);
  static char host[MIB];
  void *block;
  OK(cudaMalloc(&block, MIB));
  empty<0><<<1, 1, 0, stream>>>();
  accmon_thread_label(accmon_label("solve"), 0);
  empty<1><<<1, 1, 0, stream>>>();
  OK(cudaMemcpyAsync(block, host, MIB, cudaMemcpyHostToDevice, stream));
  OK(cudaMemsetAsync(block, 1, MIB, stream));
  OK(cudaGraphLaunch(graph, stream));
  std::thread([=] { empty<0><<<1, 1, 0, stream>>>(); }).join();
  accmon_thread_label(0, 0);
  empty<0><<<1, 1, 0, stream>>>();
  OK(cudaDeviceSynchronize());
  puts("{}");
}
