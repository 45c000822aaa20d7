// CUDA programs whose work and memory are known. argv[1] picks one; each prints a line of JSON.
// Built with -DLINKED, it is linked to the monitor and has a few more.
#include <cuda.h>
#include <cuda_runtime.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <set>
#include <string>
#include <thread>

#define OK(call)                                                         \
  do {                                                                   \
    if (int status = (call)) {                                           \
      fprintf(stderr, "line %d: %s gave %d\n", __LINE__, #call, status); \
      _exit(1);                                                          \
    }                                                                    \
  } while (0)

constexpr size_t MIB = 1 << 20;

template <int N>
__global__ void empty() {}

__global__ void spin(unsigned long long nanoseconds) {
  unsigned long long start, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  while (now - start < nanoseconds);
}

static double microseconds() {
  using namespace std::chrono;
  return duration<double, std::micro>(steady_clock::now().time_since_epoch()).count();
}

static cudaStream_t new_stream() {
  cudaStream_t stream;
  OK(cudaStreamCreate(&stream));
  return stream;
}

static cudaGraphExec_t capture(cudaStream_t stream, void (*kernel)(), int nodes, int pause_us = 0) {
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  for (int node = 0; node < nodes; node++) kernel<<<1, 1, 0, stream>>>();
  if (pause_us) usleep(pause_us);
  OK(cudaStreamEndCapture(stream, &graph));
  OK(cudaGraphInstantiate(&executable, graph));
  OK(cudaGraphDestroy(graph));
  return executable;
}

static void million_launches() {
  const int launches = 1000000;
  cudaStream_t stream = new_stream();
  empty<1><<<1, 1, 0, stream>>>();
  OK(cudaDeviceSynchronize());
  double start = microseconds();
  for (int launch = 0; launch < launches; launch++) empty<0><<<1, 1, 0, stream>>>();
  OK(cudaDeviceSynchronize());
  printf("{\"us\": %f}\n", (microseconds() - start) / launches);
}

// Round R's graph has R % 5 + 1 nodes of empty<R % 2>, and is launched R % 3 + 1 times.
static void graph_rounds() {
  cudaStream_t stream = new_stream();
  std::set<cudaGraphExec_t> handles;
  void (*kernels[])() = {empty<0>, empty<1>};
  for (int round = 0; round < 2000; round++) {
    cudaGraphExec_t graph = capture(stream, kernels[round % 2], round % 5 + 1);
    handles.insert(graph);
    for (int launch = 0; launch <= round % 3; launch++) OK(cudaGraphLaunch(graph, stream));
    OK(cudaGraphExecDestroy(graph));
  }
  OK(cudaDeviceSynchronize());
  printf("{\"handles\": %zu}\n", handles.size());
}

// The capture lasts through several flushes, which must not disturb it.
static void large_graph() {
  const int launches = 1000;
  cudaStream_t stream = new_stream();
  empty<1><<<1, 1, 0, stream>>>();
  cudaGraphExec_t graph = capture(stream, empty<0>, 100, 350000);
  std::multiset<double> times;
  for (int launch = 0; launch < launches; launch++) {
    double start = microseconds();
    OK(cudaGraphLaunch(graph, stream));
    times.insert(microseconds() - start);
    OK(cudaStreamSynchronize(stream));
  }
  printf("{\"us\": %f}\n", *std::next(times.begin(), launches / 2));
}

// Never more than 64 MiB at once, though each free is on another thread. 8 MiB is left.
static void plain_memory() {
  void *block;
  OK(cudaMalloc(&block, 32 * MIB));
  OK(cudaDeviceReset());
  for (int round = 0; round < 200; round++) {
    OK(cudaMalloc(&block, 64 * MIB));
    std::thread([=] { OK(cudaFree(block)); }).join();
  }
  OK(cudaMallocHost(&block, 128 * MIB));
  OK(cudaMalloc(&block, 8 * MIB));
  puts("{}");
}

__device__ char variable[MIB];

__global__ void touch() { variable[0] = 1; }

// 1, 2, 4 and 8 MiB of different kinds. Only the last is left.
static void other_memory() {
  void *block;
  cudaArray_t array;
  cudaChannelFormatDesc floats = cudaCreateChannelDesc<float>();
  touch<<<1, 1>>>();
  OK(cudaDeviceReset());
  OK(cudaMallocManaged(&block, 2 * MIB));
  OK(cudaFree(block));
  OK(cudaMallocArray(&array, &floats, 1024, 1024));
  OK(cudaFreeArray(array));
  OK(cudaMalloc(&block, 8 * MIB));
  puts("{}");
}

// Each block is freed by the other kind of call. 8 MiB is left.
static void mixed_frees() {
  cudaStream_t stream = new_stream();
  void *block;
  for (int round = 0; round < 3; round++) {
    OK(cudaMalloc(&block, MIB << round));
    OK(cudaFreeAsync(block, stream));
    OK(cudaMallocAsync(&block, MIB, stream));
    OK(cudaFree(block));
  }
  OK(cudaMalloc(&block, 8 * MIB));
  puts("{}");
}

static void graph_memory() {
  cudaStream_t stream = new_stream();
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  void *block;
  // The monitor measures this pool at each allocation, which must not ruin the capture.
  OK(cudaMallocAsync(&block, MIB, stream));
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  std::thread([] {
    void *beside;
    cudaStream_t other;
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    OK(cudaThreadExchangeStreamCaptureMode(&mode));
    OK(cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking));
    OK(cudaMallocAsync(&beside, MIB, other));
  }).join();
  OK(cudaMallocAsync(&block, 100 * MIB, stream));
  empty<0><<<1, 1, 0, stream>>>();
  OK(cudaFreeAsync(block, stream));
  OK(cudaMallocAsync(&block, 10 * MIB, stream));
  OK(cudaStreamEndCapture(stream, &graph));
  OK(cudaGraphInstantiate(&executable, graph));
  for (int launch = 0; launch < 3; launch++) {
    OK(cudaGraphLaunch(executable, stream));
    OK(cudaFreeAsync(block, stream));
  }
  OK(cudaDeviceSynchronize());
  puts("{}");
}

// Dies inside the 100 ms that records take, with memory for which no call gives a size.
static void sudden_end() {
  cudaStream_t stream = new_stream();
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  cudaMipmappedArray_t mipmap;
  cudaArray_t compressed;
  cudaChannelFormatDesc floats = cudaCreateChannelDesc<float>();
  cudaChannelFormatDesc squares = cudaCreateChannelDesc<cudaChannelFormatKindUnsignedBlockCompressed1>();
  void *block;
  unsigned long long for_graphs;
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  OK(cudaMallocAsync(&block, 100 * MIB, stream));
  OK(cudaStreamEndCapture(stream, &graph));
  OK(cudaGraphInstantiate(&executable, graph));
  OK(cudaGraphLaunch(executable, stream));
  OK(cudaDeviceGetGraphMemAttribute(0, cudaGraphMemAttrReservedMemCurrent, &for_graphs));
  OK(cudaMallocMipmappedArray(&mipmap, &floats, {1024, 1024, 0}, 2));
  OK(cudaMallocArray(&compressed, &squares, 1024, 2048));
  touch<<<1, 1>>>();
  printf("{\"graph memory\": %llu, \"arrays\": %zu, \"static variables\": %zu}\n", for_graphs, 6 * MIB, MIB);
  fflush(stdout);
  _exit(0);
}

static void pooled_memory() {
  cudaStream_t stream = new_stream();
  cudaMemPool_t pool;
  void *kept, *passing;
  unsigned long long peak, left;
  OK(cudaDeviceGetDefaultMemPool(&pool, 0));
  OK(cudaMallocAsync(&kept, 10 * MIB, stream));
  OK(cudaMallocAsync(&passing, 300 * MIB, stream));
  OK(cudaFreeAsync(passing, stream));
  OK(cudaStreamSynchronize(stream));
  OK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReservedMemHigh, &peak));
  OK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReservedMemCurrent, &left));
  printf("{\"peak\": %llu, \"left\": %llu}\n", peak, left);
}

static void exit_while_running() {
  for (int launch = 0; launch < 10; launch++) spin<<<1, 1>>>(20'000'000);
  atexit([] { empty<0><<<1, 1>>>(); });
  puts("{}");
}

static void exit_while_stuck() {
  empty<0><<<1, 1>>>();
  spin<<<1, 1>>>(4'000'000'000);
  puts("{}");
}

#ifdef LINKED
#include "linked.h"
#endif

int main(int argc, char **argv) {
#define CASE(name) {#name, name}
  std::map<std::string, void (*)()> cases = {
      CASE(million_launches), CASE(graph_rounds),  CASE(large_graph),
      CASE(plain_memory),     CASE(pooled_memory), CASE(exit_while_running),
      CASE(exit_while_stuck), CASE(other_memory),  CASE(graph_memory),
      CASE(mixed_frees),      CASE(sudden_end),
#ifdef LINKED
      CASE(scoped),           CASE(steady),        CASE(fork_first),
      CASE(labels),
#endif
  };
  cases.at(argc > 1 ? argv[1] : "")();
}
