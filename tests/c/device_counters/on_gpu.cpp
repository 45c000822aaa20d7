/* The checks that need an NVIDIA GPU. scripts/gpu-counters runs them. */
#include <cuda_runtime.h>

#include <algorithm>
#include <vector>

#include "calls.h"

#define CUDA(call) CHECK((call) == cudaSuccess)

static const double GIB = 1 << 30;
static const size_t BUFFER = size_t(2) << 30;
static char *from, *to;

static double now() { return seconds_on(CLOCK_MONOTONIC); }

static void make_buffers() {
  CUDA(cudaMalloc(&from, BUFFER));
  CUDA(cudaMalloc(&to, BUFFER));
}

static void copy(size_t bytes, int times) {
  while (times--) CUDA(cudaMemcpy(to, from, bytes, cudaMemcpyDeviceToDevice));
  CUDA(cudaDeviceSynchronize());
}

static bool counts_copy(size_t bytes, int times, int pause_ms) {
  OK(read_now(0));
  double read = value(0), written = value(1), covered = value(2), begun = now();
  for (int i = 0; i < times; i++) {
    copy(bytes, 1);
    usleep(pause_ms * 1000);
  }
  OK(read_now(1));
  double copied = double(bytes) * times;
  read = (value(0) - read) / copied, written = (value(1) - written) / copied;
  printf("%3d x %.0f GiB copied: %.4f of it read, %.4f written; samples cover %.3f of %.3f s\n", times, bytes / GIB,
         read, written, (value(2) - covered) / 1e9, now() - begun);
  return fabs(read - 1) < 0.02 && fabs(written - 1) < 0.02;
}

CASE(dram_bytes) {
  OK(choose("cuda0", "dram_read_bytes, dram_write_bytes, gpu__time_duration.sum, sm_count"));
  OK(start());
  OK(read_now(0));
  CHECK(lacks_value(0, ACCMON_ERROR_NOT_YET, "runtime"));
  double sm_count = value(3);
  make_buffers();
  double loaded = now();
  OK(wait_started());
  printf("the deferred start took effect %.2f s after CUDA was ready\n", now() - loaded);
  cudaDeviceProp properties;
  CUDA(cudaGetDeviceProperties(&properties, 0));
  printf("%s: sm_count is %.0f, and CUDA says %d\n", properties.name, sm_count, properties.multiProcessorCount);
  /* From here on the cache holds as much unwritten data before a copy as after it. */
  copy(BUFFER, 1);
  bool close = counts_copy(BUFFER / 2, 1, 0);
  close &= counts_copy(BUFFER / 2, 1, 0);
  close &= counts_copy(BUFFER, 500, 0);
  close &= counts_copy(BUFFER, 100, 23);
  double cpu = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
  sleep(2);
  printf("streaming costs %.1f%% of a core\n", (seconds_on(CLOCK_PROCESS_CPUTIME_ID) - cpu) * 50);
  OK(stop());
  double stopped = now();
  OK(start());
  printf("a second start takes %.2f s\n", now() - stopped);
  copy(BUFFER, 1);
  close &= counts_copy(BUFFER / 2, 1, 0);
  fflush(stdout);
  CHECK(close && sm_count == properties.multiProcessorCount);
}

CASE(refusals) {
  make_buffers();
  CHECK(listed_as("cuda0", "dram__bytes_read.sum"));
  printf("%zu counters\n", listed_count);
  EXPECT(ACCMON_ERROR_UNKNOWN_COUNTER, choose("cuda0", "x = 2 * dram__bytes_raed.sum"));
  puts(error.message);
  char many[8192] = "";
  for (size_t i = 0, chosen = 0; i < listed_count && chosen < 60; i++)
    if (!strncmp(listed[i].name, "l", 1) && strstr(listed[i].name, ".sum") && ++chosen)
      strcat(strcat(many, listed[i].name), ",");
  OK(choose("cuda0", many));
  CHECK(start() != ACCMON_OK && state() == ACCMON_COUNTERS_DISABLED);
  puts(error.message);
  OK(choose("cuda0", "busy = 100 * rate(sm_active_cycles) / rate(sm_elapsed_cycles), dram_read_bytes"));
  OK(start());
  OK(read_now(0));
  copy(BUFFER, 100);
  OK(read_later(7));
  OK(take());
  printf("asynchronously: multiprocessors %.1f%% busy, %.2f of 200 GiB read\n", value(0), value(1) / GIB);
  CHECK(records[0].tag == 7 && fabs(value(1) / GIB - 200) < 4);
}

/* The median and longest time of a read, in microseconds. */
static void time_reads(int reads, int pause_us) {
  std::vector<double> times;
  while (reads--) {
    double begun = now();
    OK(read_now(0));
    times.push_back((now() - begun) * 1e6);
    if (pause_us) usleep(pause_us);
  }
  std::sort(times.begin(), times.end());
  printf("a read takes %.1f us, at most %.1f\n", times[times.size() / 2], times.back());
}

CASE(every_nvml_counter) {
  listed_as("cuda0", "");
  make_buffers();
  for (size_t i = 0; i < listed_count; i++) {
    if (strstr(listed[i].back_end, "PM")) continue;
    OK(choose("cuda0", listed[i].name));
    OK(start());
    if (listed[i].kind != ACCMON_DEVICE_COUNTER_CONSTANT)
      for (double begun = now(); now() - begun < 0.15;) copy(BUFFER, 1);
    OK(read_now(0));
    printf("%-34s %16.2f %s  ", records[0].counter, records[0].value, records[0].cause);
    CHECK(records[0].status == ACCMON_OK || records[0].status == ACCMON_ERROR_UNAVAILABLE);
    time_reads(strstr(listed[i].name, "pcie") ? 3 : 51, 0);
    OK(stop());
  }
}

/* Whether a copy keeps the multiprocessors and memory busy in each of GPM's first windows. */
static bool gpm_sees_copies(const char *set) {
  bool sees = true;
  OK(choose("cuda0", set));
  OK(start());
  for (int window = 0; window < 4; window++) {
    for (double begun = now(); now() - begun < 0.15;) copy(BUFFER, 1);
    OK(read_now(0));
    for (size_t i = 0; i < count; i++) {
      printf("%s %.1f%s", records[i].counter, records[i].value, i + 1 < count ? ", " : "\n");
      sees &= window < 2 || records[i].status != ACCMON_OK || records[i].value > 50;
    }
  }
  OK(stop());
  return sees;
}

CASE(gpm_beside_pm_sampling) {
  make_buffers();
  if (!listed_as("cuda0", "sm_busy_percent")) return (void)puts("this device has no GPM");
  bool sees = gpm_sees_copies("engine_busy_percent, sm_busy_percent, dram_bandwidth_percent");
  sees &= gpm_sees_copies("engine_busy_percent, sm_busy_percent, dram_bandwidth_percent, dram_read_bytes");
  fflush(stdout);
  CHECK(sees);
}

/* Copies 100 GiB for the sampler to see, and reads a fast counter beside its slow ones. */
CASE(under_the_sampler) {
  make_buffers();
  OK(choose("cuda0", "power_watts"));
  OK(start());
  time_reads(3000, 1000);
  copy(BUFFER, 50);
}

CASE(exit_during_the_set_up) {
  CUDA(cudaFree(0));
  usleep(1000 * atoi(arguments[0]));
}
