/* Checks and a benchmark for a real NVIDIA GPU; scripts/gpu-timing runs them. */
#include <cuda.h>
#include <stdatomic.h>
#include <time.h>

#include "cases.h"

#define US UINT64_C(1000)
#define MS (1000 * US)
#define PATIENCE (20000 * MS)
#define OK(call) CHECK((call) == 0 || !fprintf(stderr, "last error: %s\n", error.message))
#define TIMING(...) (&(accmon_gpu_timing_t){.size = sizeof(accmon_gpu_timing_t), __VA_ARGS__})
#define KEPT_IN(result, ...) TIMING(.callback = keep, .user_data = (result), __VA_ARGS__)

static const char PTX[] =
    ".version 7.0\n.target sm_50\n.address_size 64\n"
    ".visible .entry empty() { ret; }\n"
    ".visible .entry spin(.param .u64 ns) {\n"
    "  .reg .u64 now, until; .reg .pred early;\n"
    "  ld.param.u64 until, [ns]; mov.u64 now, %globaltimer; add.u64 until, until, now;\n"
    "again:\n"
    "  mov.u64 now, %globaltimer; setp.lt.u64 early, now, until; @early bra again;\n"
    "  ret;\n"
    "}\n";

static accmon_error_t error = {.size = sizeof error};
static accmon_gpu_queue_t queues[2];
static CUfunction empty_kernel, spin_kernel;
static bool missed;

static uint64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000 * MS + time.tv_nsec;
}

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Sorts the values too. */
static double median(double *values, int count) {
  qsort(values, count, sizeof *values, ascending);
  return values[count / 2];
}

static void judge(const char *what, double value, double most) {
  printf("  %-58s %8.3f  (at most %g)%s\n", what, value, most, value <= most ? "" : "  MISSED");
  missed |= !(value <= most);
}

static void open_gpu(void) {
  CUcontext context;
  CUmodule module;
  setlinebuf(stdout);
  OK(cuInit(0));
  OK(cuDevicePrimaryCtxRetain(&context, 0));
  OK(cuCtxSetCurrent(context));
  OK(cuModuleLoadData(&module, PTX));
  OK(cuModuleGetFunction(&empty_kernel, module, "empty"));
  OK(cuModuleGetFunction(&spin_kernel, module, "spin"));
  for (int i = 0; i < 2; i++) {
    queues[i] = (accmon_gpu_queue_t){.size = sizeof *queues, .api = ACCMON_GPU_CUDA};
    OK(cuStreamCreate((CUstream *)&queues[i].handle, CU_STREAM_NON_BLOCKING));
  }
}

static void keep(const accmon_gpu_result_t *result) { *(accmon_gpu_result_t *)result->user_data = *result; }

static void spin(int queue, uint64_t ns, const accmon_gpu_timing_t *timing) {
  accmon_gpu_launch_t launch = {sizeof launch, spin_kernel, {1, 1, 1}, {1, 1, 1}, 0, &ns, sizeof ns, NULL};
  OK(accmon_gpu_launch(&queues[queue], &launch, timing, &error));
}

static void flush(void) { OK(accmon_gpu_flush(PATIENCE, &error)); }

/* By how many microseconds two events read long with nothing but the launch between them. */
static double excess_of_bare_events(uint64_t ns) {
  static CUevent start, end;
  CUstream stream = queues[0].handle;
  float ms;
  if (!start) OK(cuEventCreate(&start, 0) || cuEventCreate(&end, 0));
  OK(cuEventRecord(start, stream) || cuLaunchKernel(spin_kernel, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&ns}, NULL));
  OK(cuEventRecord(end, stream) || cuCtxSynchronize() || cuEventElapsedTime(&ms, start, end));
  return ((double)ms * MS - ns) / US;
}

/* On an idle stream, the time that the host takes to make the launch is measured too. */
CASE(accuracy) {
  enum { COUNT = 41 };
  accmon_gpu_result_t results[COUNT];
  double excess[COUNT], bare[COUNT];
  char what[80];
  open_gpu();
  spin(0, US, KEPT_IN(results, .wait_ns = PATIENCE));
  for (uint64_t ns = 100 * US; ns <= 10 * MS; ns *= 100) {
    for (int idle = 0; idle < 2; idle++) {
      if (!idle) spin(0, 10 * MS, NULL);
      for (int i = 0; i < COUNT; i++) {
        spin(0, ns, KEPT_IN(&results[i], .name = "spin"));
        if (!idle) continue;
        OK(cuCtxSynchronize());
        bare[i] = excess_of_bare_events(ns);
      }
      flush();
      for (int i = 0; i < COUNT; i++) {
        CHECK(results[i].status == ACCMON_OK && results[i].duration_ns + 2 * US >= ns);
        excess[i] = ((double)results[i].duration_ns - ns) / US;
      }
      double middle = median(excess, COUNT);
      printf("  %5d us on %s stream reads long by %.1f us (%.1f to %.1f)\n", (int)(ns / US),
             idle ? "an idle" : "a busy", middle, excess[0], excess[COUNT - 1]);
      if (idle) printf("    two bare events read long by %.1f us\n", median(bare, COUNT));
      snprintf(what, sizeof what, "median error of a %d us kernel on a busy stream, us", (int)(ns / US));
      if (!idle) judge(what, middle, 8);
    }
  }
  exit(missed);
}

/* Over a few seconds, each pair of kernels must overlap, and lie between its launch and its wait. */
CASE(alignment) {
  double most_early = 0, most_late = 0;
  open_gpu();
  for (int round = 0; round < 150; round++) {
    accmon_gpu_result_t one, other;
    uint64_t launched = now();
    spin(0, 2 * MS, KEPT_IN(&one, .name = "longer"));
    spin(1, MS, KEPT_IN(&other, .name = "shorter"));
    OK(cuStreamSynchronize(queues[0].handle));
    uint64_t waited = now();
    flush();
    CHECK(one.status == ACCMON_OK && other.status == ACCMON_OK && one.start_ns >= launched);
    CHECK(round == 0 || (one.start_ns <= other.start_ns && other.start_ns < one.start_ns + one.duration_ns));
    double early = ((double)waited - (one.start_ns + one.duration_ns)) / US;
    if (-early > most_late) most_late = -early;
    if (round > 0 && (most_early == 0 || early < most_early)) most_early = early;
    usleep(15000);
  }
  judge("latest end of a kernel after the wait for it returned, us", most_late, 10);
  judge("closest end of a kernel before that wait returned, us", most_early, 50);
  exit(missed);
}

static void compare_events(const accmon_gpu_result_t *result, void *start, void *stop) {
  float ms;
  OK(result->status || cuEventElapsedTime(&ms, start, stop));
  CHECK(llabs((long long)(ms * MS) - (long long)result->duration_ns) < (long long)US);
  keep(result);
}

CASE(options) {
  enum { COUNT = 50 };
  static accmon_gpu_result_t results[COUNT];
  uint64_t ns = 100 * US;
  open_gpu();
  accmon_gpu_launch_t launch = {sizeof launch, spin_kernel, {0, 0, 0}, {32, 1, 1}, 0, &ns, sizeof ns, NULL};
  accmon_gpu_launch_options_t options = {sizeof options, {64, 1, 1}, compare_events};
  for (int i = 0; i < COUNT; i++)
    OK(accmon_gpu_launch_with(queues, &launch, &options, TIMING(.user_data = &results[i]), &error));
  flush();
  for (int i = 1; i < COUNT; i++)
    CHECK(results[i].duration_ns + 2 * US >= ns && results[i].start_ns + 2 * US >= results[i - 1].start_ns + ns);
  options = (accmon_gpu_launch_options_t){sizeof options, {65, 1, 1}, NULL};
  CHECK(accmon_gpu_launch_with(queues, &launch, &options, NULL, &error) == ACCMON_ERROR_BAD_ARGUMENT);
  printf("  %d launches in work-items gave their events to a callback, and follow each other\n", COUNT);
}

CASE(capture) {
  accmon_gpu_result_t earlier, other, beside, captured, zoned;
  accmon_gpu_zone_t zone;
  CUgraph graph;
  CUgraphExec executable;
  size_t nodes;
  open_gpu();
  spin(0, US, NULL);
  for (int round = 0; round < 10; round++) {
    spin(0, 5 * MS, KEPT_IN(&earlier));
    spin(1, 5 * MS, KEPT_IN(&other));
    OK(cuStreamBeginCapture(queues[0].handle, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(accmon_gpu_zone_begin(&queues[0], KEPT_IN(&zoned), &zone, &error));
    spin(0, MS, KEPT_IN(&captured));
    OK(accmon_gpu_zone_end(zone, &error));
    spin(1, MS, KEPT_IN(&beside, .wait_ns = PATIENCE));
    flush();
    /* This destroys the events, so the next launch makes a pool during the capture. */
    OK(accmon_gpu_context_release(ACCMON_GPU_CUDA, NULL, &error));
    spin(1, MS, KEPT_IN(&beside, .wait_ns = PATIENCE));
    OK(cuStreamEndCapture(queues[0].handle, &graph));
    CHECK(cuGraphGetNodes(graph, NULL, &nodes) == 0 && nodes == 1);
    CHECK(earlier.status == ACCMON_OK && other.status == ACCMON_OK && beside.status == ACCMON_OK);
    CHECK(captured.status == ACCMON_ERROR_NOT_TIMED && zoned.status == ACCMON_ERROR_NOT_TIMED);
    OK(cuGraphInstantiate(&executable, graph, 0));
    OK(accmon_gpu_zone_begin(&queues[0], KEPT_IN(&zoned, .name = "graph", .wait_ns = PATIENCE), &zone, &error));
    OK(cuGraphLaunch(executable, queues[0].handle));
    OK(accmon_gpu_zone_end(zone, &error));
    CHECK(zoned.status == ACCMON_OK && zoned.duration_ns >= MS);
  }
  puts("  10 captures survived with timings pending, and their graphs were timed by zones");
}

CASE(reset) {
  enum { ROUNDS = 8, PENDING = 200 };
  int lost = 0;
  for (int round = 0; round < ROUNDS; round++) {
    static accmon_gpu_result_t results[ROUNDS][PENDING];
    accmon_gpu_result_t fresh;
    void *event;
    open_gpu();
    spin(0, 100 * US, KEPT_IN(&fresh, .wait_ns = PATIENCE));
    CHECK(fresh.status == ACCMON_OK && fresh.duration_ns >= 98 * US);
    OK(accmon_gpu_event_get(ACCMON_GPU_CUDA, NULL, 0, &event, NULL, &error));
    for (int i = 0; i < PENDING; i++) spin(i % 2, 100 * US, KEPT_IN(&results[round][i]));
    OK(cuDevicePrimaryCtxReset(0));
    if (round % 2) open_gpu();
    CHECK(accmon_gpu_event_release(event, 0, &error) == ACCMON_ERROR_FOREIGN_EVENT);
    flush();
    for (int i = 0; i < PENDING; i++) {
      accmon_gpu_result_t result = results[round][i];
      CHECK(result.size && (result.status == ACCMON_OK || result.status == ACCMON_ERROR_CONTEXT_GONE));
      lost += result.status != ACCMON_OK;
    }
  }
  printf("  %d primary-context resets survived; %d of %d pending timings were lost\n", ROUNDS, lost, ROUNDS * PENDING);
}

/* The timer remembers a stream's context by the stream's id, which the driver promises never to reuse. */
CASE(streams) {
  enum { ROUNDS = 6, STREAMS = 50 };
  unsigned long long last_id = 0, id;
  for (int round = 0; round < ROUNDS; round++) {
    CUcontext context;
    CUmodule module;
    open_gpu();
    if (round % 3 == 2) OK(cuCtxCreate(&context, NULL, 0, 0));
    OK(cuModuleLoadData(&module, PTX) || cuModuleGetFunction(&spin_kernel, module, "spin"));
    for (int i = 0; i < STREAMS; i++) {
      accmon_gpu_result_t result;
      OK(cuStreamCreate((CUstream *)&queues[0].handle, 0) || cuStreamGetId(queues[0].handle, &id));
      CHECK(id > last_id);
      last_id = id;
      queues[1].handle = (CUstream[]){NULL, CU_STREAM_LEGACY, CU_STREAM_PER_THREAD}[i % 3];
      for (int launch = 0; launch < 4; launch++) {
        spin(launch % 2, 20 * US, KEPT_IN(&result, .wait_ns = PATIENCE));
        CHECK(result.status == ACCMON_OK && result.duration_ns >= 18 * US);
      }
      OK(cuStreamDestroy(queues[0].handle));
    }
    OK(round % 3 == 2 ? cuCtxDestroy(context) : cuDevicePrimaryCtxReset(0));
  }
  printf("  %d streams and the three default ones were timed across %d contexts; no id was reused\n", ROUNDS * STREAMS,
         ROUNDS);
}

static atomic_long timed;

static void count(const accmon_gpu_result_t *result) { timed += result->status == ACCMON_OK; }

static void launch_empty(const accmon_gpu_timing_t *timing) {
  accmon_gpu_launch_t launch = {sizeof launch, empty_kernel, {1, 1, 1}, {1, 1, 1}, 0, NULL, 0, NULL};
  OK(accmon_gpu_launch(queues, &launch, timing, &error));
}

static double resident_mib(void) {
  long pages;
  FILE *file = fopen("/proc/self/statm", "r");
  CHECK(file && fscanf(file, "%*d %ld", &pages) == 1);
  fclose(file);
  return (double)pages * getpagesize() / MIB;
}

CASE(million) {
  enum { WARM_UP = 100000, LAUNCHES = 1000000 };
  double resident = 0;
  size_t free_before = 0, free_after, total;
  open_gpu();
  for (int i = 0; i < WARM_UP + LAUNCHES; i++) {
    if (i == WARM_UP) resident = resident_mib();
    if (i == WARM_UP) OK(cuMemGetInfo(&free_before, &total));
    launch_empty(TIMING(.name = "empty", .callback = count));
  }
  flush();
  OK(cuMemGetInfo(&free_after, &total));
  judge("launches that got no time", WARM_UP + LAUNCHES - timed, 0);
  judge("growth of host memory over a million launches, MiB", resident_mib() - resident, 4);
  judge("growth of device memory, MiB", ((double)free_before - free_after) / MIB, 2);
  exit(missed);
}

enum way { BARE, TWO_RECORDS, BLOCKING, TIMED, SAMPLED, WAYS };

static void launch_by(enum way way) {
  static CUevent events[1024];
  static unsigned next;
  CUstream stream = queues[0].handle;
  CUevent start, end;
  float ms;
  switch (way) {
    case BARE: OK(cuLaunchKernel(empty_kernel, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL)); break;
    case TWO_RECORDS:
      for (int i = 0; !events[1023]; i++) OK(cuEventCreate(&events[i], 0));
      OK(cuEventRecord(events[next++ % 1024], stream));
      launch_by(BARE);
      OK(cuEventRecord(events[next++ % 1024], stream));
      break;
    case BLOCKING:
      OK(cuEventCreate(&start, 0) || cuEventCreate(&end, 0) || cuEventRecord(start, stream));
      launch_by(BARE);
      OK(cuEventRecord(end, stream) || cuEventSynchronize(end) || cuEventElapsedTime(&ms, start, end));
      OK(cuEventDestroy(start) || cuEventDestroy(end));
      break;
    default: launch_empty(TIMING(.name = way == TIMED ? "timed" : "sampled", .one_in = way == TIMED ? 1 : 64));
  }
}

/* Microseconds a launch. A fast host outruns the GPU, and once the queue is full every way costs the
 * same. So the GPU catches up, off the clock, after each slice. */
static double cost_of(enum way way, int launches) {
  enum { SLICE = 256 };
  uint64_t spent = 0;
  for (int slice = 0; slice < launches / SLICE; slice++) {
    uint64_t began = now();
    for (int i = 0; i < SLICE; i++) launch_by(way);
    spent += now() - began;
    OK(cuCtxSynchronize());
  }
  return (double)spent / launches / US;
}

/* The ways take turns, and each ratio is the median over the rounds. A view must be on. */
static void compare_ways(int launches, int rounds) {
  static double costs[WAYS][512], ratios[4][512];
  for (int round = -2; round < rounds; round++) {
    int row = round < 0 ? 0 : round;
    for (int turn = 0; turn < WAYS; turn++) {
      enum way way = (turn * (1 + row % 4) + row) % WAYS;
      costs[way][row] = cost_of(way, launches);
      /* So that the poller's work is not charged to the next way. */
      flush();
      for (int i = 0; i < 20; i++) launch_by(BLOCKING);
    }
    ratios[0][row] = costs[TIMED][row] / costs[TWO_RECORDS][row];
    ratios[1][row] = costs[TIMED][row] / costs[BLOCKING][row];
    ratios[2][row] = costs[SAMPLED][row] / costs[BARE][row];
    ratios[3][row] = costs[TWO_RECORDS][row] / costs[BLOCKING][row];
  }
  printf("  runs of %d launches, us each:", launches);
  const char *names[] = {"bare", "two records", "blocking", "timed", "one in 64"};
  for (int way = 0; way < WAYS; way++)
    printf(" %s %.2f%s", names[way], median(costs[way], rounds), way + 1 < WAYS ? "," : "\n");
  judge("timed / two bare event records", median(ratios[0], rounds), 1.1);
  judge("timed / the blocking way", median(ratios[1], rounds), 0.5);
  printf("    the two records alone cost %.3f of the blocking way\n", median(ratios[3], rounds));
  judge("one in 64 timed / bare", median(ratios[2], rounds), 1.05);
}

CASE(cost) {
  CHECK(getenv("ACCMON_STATS"));
  open_gpu();
  compare_ways(256, 101);
  compare_ways(4096, 31);
  compare_ways(32768, 9);
  exit(missed);
}
