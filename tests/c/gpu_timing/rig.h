/* Lets the same cases run on each vendor's test driver. Define RIG_CUDA, RIG_HIP or RIG_LEVEL_ZERO. */
#ifndef RIG_H
#define RIG_H

#include <pthread.h>
#include <stdatomic.h>

#include "cases.h"
#include "drivers/sim.h"

#define US UINT64_C(1000)
#define MS (1000 * US)
#define PATIENCE (100000 * MS)
#define OK(call) CHECK((call) == 0 || !fprintf(stderr, "last error: %s\n", error.message))
#define NEAR(value, wanted, tolerance) CHECK(llabs((long long)(value) - (long long)(wanted)) <= (long long)(tolerance))
#define UNTIL(condition) \
  while (!(condition)) usleep(200)

enum { QUEUES = 4 };
static accmon_gpu_queue_t queues[QUEUES];
static void *context;
static _Thread_local accmon_error_t error = {.size = sizeof error};

#if defined(RIG_CUDA)
#include <cuda.h>
enum { API = ACCMON_GPU_CUDA, EVENTS_A_LAUNCH = 2, REFUSED = CUDA_ERROR_INVALID_VALUE };
enum { REFERENCES = 0 };
#define CREATE_EVENT "cuEventCreate"
#define QUERY "cuEventElapsedTime_v2"
static CUfunction probe_kernel;

static inline void open_rig(void) {
  OK(cuInit(0));
  OK(cuDevicePrimaryCtxRetain((CUcontext *)&context, 0));
  OK(cuCtxSetCurrent(context));
  OK(cuModuleGetFunction(&probe_kernel, NULL, "probe"));
  for (int i = 0; i < QUEUES; i++) {
    queues[i] = (accmon_gpu_queue_t){.size = sizeof *queues, .api = API};
    OK(cuStreamCreate((CUstream *)&queues[i].handle, 0));
  }
}

static inline void destroy_context(void) { OK(cuDevicePrimaryCtxReset(0)); }
static inline void begin_capture(int queue) {
  OK(cuStreamBeginCapture(queues[queue].handle, CU_STREAM_CAPTURE_MODE_GLOBAL));
}
static inline void end_capture(int queue) { OK(cuStreamEndCapture(queues[queue].handle, NULL)); }

#elif defined(RIG_HIP)
#include <hip/hip_runtime_api.h>
enum { API = ACCMON_GPU_HIP, EVENTS_A_LAUNCH = 2, REFUSED = hipErrorInvalidValue };
/* The events that the first launch records to measure starts from. */
enum { REFERENCES = 1 };
#define CREATE_EVENT "hipEventCreateWithFlags"
#define QUERY "hipEventElapsedTime"
static hipFunction_t probe_kernel;

/* The streams are on device 1, while device 0 stays current. */
static inline void open_rig(void) {
  OK(hipInit(0));
  context = (void *)1;
  OK(hipSetDevice(1));
  OK(hipModuleGetFunction(&probe_kernel, NULL, "probe"));
  for (int i = 0; i < QUEUES; i++) {
    queues[i] = (accmon_gpu_queue_t){.size = sizeof *queues, .api = API};
    OK(hipStreamCreate((hipStream_t *)&queues[i].handle));
  }
  OK(hipSetDevice(0));
}

static inline void destroy_context(void) {}
static inline void begin_capture(int queue) {
  OK(hipStreamBeginCapture(queues[queue].handle, hipStreamCaptureModeGlobal));
}
static inline void end_capture(int queue) { OK(hipStreamEndCapture(queues[queue].handle, NULL)); }

#elif defined(RIG_LEVEL_ZERO)
#include <level_zero/ze_api.h>
enum { API = ACCMON_GPU_LEVEL_ZERO, EVENTS_A_LAUNCH = 1, REFUSED = ZE_RESULT_ERROR_INVALID_ARGUMENT };
enum { REFERENCES = 0 };
#define CREATE_EVENT "event_create"
#define QUERY "event_timestamp"
static ze_module_handle_t module;
static ze_kernel_handle_t kernels[QUEUES];

/* The lists are on device 1. */
static inline void open_rig(void) {
  ze_driver_handle_t driver;
  ze_device_handle_t devices[2];
  OK(zeInit(0));
  OK(zeDriverGet(&(uint32_t){1}, &driver));
  OK(zeDeviceGet(driver, &(uint32_t){2}, devices));
  ze_context_desc_t context_description = {.stype = ZE_STRUCTURE_TYPE_CONTEXT_DESC};
  OK(zeContextCreate(driver, &context_description, (ze_context_handle_t *)&context));
  ze_module_desc_t source = {.stype = ZE_STRUCTURE_TYPE_MODULE_DESC, .inputSize = 1, .pInputModule = (uint8_t *)""};
  OK(zeModuleCreate(context, devices[1], &source, &module, NULL));
  for (int i = 0; i < QUEUES; i++) {
    queues[i] = (accmon_gpu_queue_t){sizeof *queues, API, NULL, context, devices[1]};
    ze_command_queue_desc_t queue = {.stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC};
    OK(zeCommandListCreateImmediate(context, devices[1], &queue, (ze_command_list_handle_t *)&queues[i].handle));
    /* The validation layer takes an immediate list to be closed until it is reset. */
    OK(zeCommandListReset(queues[i].handle));
    ze_kernel_desc_t kernel = {.stype = ZE_STRUCTURE_TYPE_KERNEL_DESC, .pKernelName = "probe"};
    OK(zeKernelCreate(module, &kernel, &kernels[i]));
  }
}

static inline void destroy_context(void) {
  for (int i = 0; i < QUEUES; i++) {
    OK(zeKernelDestroy(kernels[i]));
    OK(zeCommandListDestroy(queues[i].handle));
  }
  OK(zeModuleDestroy(module));
  OK(zeContextDestroy(context));
}
#endif

/* The driver refuses a launch of no blocks. */
static inline accmon_status_t launch_blocks(int queue, uint32_t blocks, struct sim_probe probe,
                                            const accmon_gpu_timing_t *timing) {
#ifdef RIG_LEVEL_ZERO
  OK(zeKernelSetArgumentValue(kernels[queue], 0, sizeof probe, &probe));
  accmon_gpu_append_t append = {.size = sizeof append, .kernel = kernels[queue], .groups = {blocks, 3, 4}};
  return accmon_gpu_append(&queues[queue], &append, timing, &error);
#else
  accmon_gpu_launch_t launch = {sizeof launch, probe_kernel, {blocks, 3, 4}, {5, 6, 7}, 8, &probe, sizeof probe, NULL};
  return accmon_gpu_launch(&queues[queue], &launch, timing, &error);
#endif
}

static inline accmon_status_t launch(int queue, uint64_t ns, const accmon_gpu_timing_t *timing) {
  return launch_blocks(queue, 2, (struct sim_probe){.ns = ns}, timing);
}

/* What one callback heard. */
struct heard {
  atomic_int calls;
  accmon_gpu_result_t result;
  pthread_t thread;
};

static inline void hear(const accmon_gpu_result_t *result) {
  struct heard *heard = result->user_data;
  heard->result = *result;
  heard->thread = pthread_self();
  CHECK(heard->calls++ == 0);
}

#define TIMING(...) (&(accmon_gpu_timing_t){.size = sizeof(accmon_gpu_timing_t), __VA_ARGS__})
#define HEARD_BY(heard, ...) TIMING(.callback = hear, .user_data = (heard), __VA_ARGS__)
#define HAS_STATUS(heard, wanted) CHECK((heard).calls == 1 && (heard).result.status == (wanted))
/* Level Zero's simulated timer ticks every 52 ns. */
#define TOOK(heard, ns)                        \
  do {                                         \
    HAS_STATUS(heard, ACCMON_OK);              \
    NEAR((heard).result.duration_ns, ns, 110); \
  } while (0)

static inline void flush(void) { OK(accmon_gpu_flush(PATIENCE, &error)); }

static inline void close_rig(void) {
  sim_wait_idle();
  OK(accmon_gpu_context_release(API, context, &error));
  CHECK(sim_events_alive() == 0 && sim_pools_alive() == 0);
  destroy_context();
}

#endif
