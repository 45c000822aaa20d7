/* A strict stand-in for libcuda. */
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sim.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

#define DRIVER_CALL ENTER(CUDA_ERROR_UNKNOWN)

static struct context *primary;
static struct stream *legacy;
static _Thread_local struct context *stack[64];
static _Thread_local int depth;
/* A context may end between a check and the one call that follows it; no later call is forgiven. */
static _Thread_local uint64_t just_checked;

static struct context *current(void) { return depth ? stack[depth - 1] : NULL; }

static bool lost_a_race(CUevent handle) {
  const struct event *event = (void *)handle;
  bool was_checked = just_checked == event->generation;
  just_checked = 0;
  return was_checked && (!event->context->alive || event->context->id != event->generation);
}

static struct stream *stream_of(CUstream stream) {
  if (stream) return (void *)stream;
  if (!current() || !current()->alive) return NULL;
  if (!legacy || legacy->generation != current()->id) legacy = sim_stream(current());
  return legacy;
}

#define STREAM(handle)                                                 \
  struct stream *stream = stream_of(handle);                           \
  if (!stream) return CUDA_ERROR_INVALID_CONTEXT;                      \
  if (!stream->context->alive) return CUDA_ERROR_CONTEXT_IS_DESTROYED; \
  if (stream->generation != stream->context->id) return CUDA_ERROR_INVALID_HANDLE

CUresult cuInit(unsigned flags) {
  if (getenv("SIM_NO_DEVICE")) return CUDA_ERROR_NO_DEVICE;
  sim_start();
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) { return *version = CUDA_VERSION, CUDA_SUCCESS; }
CUresult cuDeviceGetCount(int *count) { return *count = 1, CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { return *device = ordinal, CUDA_SUCCESS; }

CUresult cuGetErrorName(CUresult error, const char **name) {
  *name = error == CUDA_ERROR_NO_DEVICE ? "CUDA_ERROR_NO_DEVICE" : "CUDA_ERROR_UNKNOWN";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
  snprintf(name, size, "Simulated GPU");
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  DRIVER_CALL;
  if (!primary) primary = sim_context(device);
  sim_revive(primary);
  *context = (void *)primary;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  DRIVER_CALL;
  sim_end_context(primary);
  return CUDA_SUCCESS;
}

CUresult cuCtxCreate(CUcontext *context, CUctxCreateParams *parameters, unsigned flags, CUdevice device) {
  DRIVER_CALL;
  *context = (void *)(stack[depth++] = sim_context(device));
  return CUDA_SUCCESS;
}

CUresult cuCtxDestroy(CUcontext context) {
  DRIVER_CALL;
  sim_end_context((void *)context);
  if (current() == (void *)context) depth--;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  stack[0] = (void *)context;
  depth = context != NULL;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  DRIVER_CALL;
  *context = (void *)current();
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  DRIVER_CALL;
  REQUIRE(depth < 64);
  stack[depth++] = (void *)context;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
  DRIVER_CALL;
  REQUIRE(depth > 0);
  *context = (void *)stack[--depth];
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
  DRIVER_CALL;
  if (!current()) return CUDA_ERROR_INVALID_CONTEXT;
  *device = current()->device;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext handle, unsigned long long *id) {
  DRIVER_CALL;
  const struct context *context = handle ? (void *)handle : current();
  if (!context) return CUDA_ERROR_INVALID_CONTEXT;
  if (!context->alive) return CUDA_ERROR_CONTEXT_IS_DESTROYED;
  *id = just_checked = context->id;
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) { return sim_wait_idle(), CUDA_SUCCESS; }
CUresult cuStreamSynchronize(CUstream stream) { return sim_wait_idle(), CUDA_SUCCESS; }

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  DRIVER_CALL;
  *stream = (void *)sim_stream(current());
  return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream handle, CUcontext *context) {
  DRIVER_CALL;
  STREAM(handle);
  *context = (void *)stream->context;
  return CUDA_SUCCESS;
}

CUresult cuStreamGetId(CUstream handle, unsigned long long *id) {
  DRIVER_CALL;
  STREAM(handle);
  /* Stricter than the header promises: every context's default stream has the same id. */
  *id = handle ? stream->id : 0;
  return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus *status) {
  DRIVER_CALL;
  STREAM(handle);
  *status = stream->capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  DRIVER_CALL;
  sim_begin_capture((void *)stream, mode == CU_STREAM_CAPTURE_MODE_GLOBAL);
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  DRIVER_CALL;
  return sim_end_capture((void *)stream) ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  _Static_assert(CU_STREAM_CAPTURE_MODE_RELAXED == 2, "the simulation's value");
  DRIVER_CALL;
  *mode = sim_exchange_mode(*mode);
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  DRIVER_CALL;
  if (!current()) return CUDA_ERROR_INVALID_CONTEXT;
  if (flags > 7) return CUDA_ERROR_INVALID_VALUE;
  *event = (void *)sim_event(current(), flags);
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
  DRIVER_CALL;
  if (lost_a_race(event)) return CUDA_ERROR_CONTEXT_IS_DESTROYED;
  sim_destroy_event((void *)event);
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream handle) {
  DRIVER_CALL;
  STREAM(handle);
  return sim_record((void *)event, stream);
}

CUresult cuEventSynchronize(CUevent event) { return sim_wait_idle(), CUDA_SUCCESS; }

CUresult cuEventElapsedTime(float *ms, CUevent start, CUevent end) {
  DRIVER_CALL;
  if (lost_a_race(start)) return CUDA_ERROR_CONTEXT_IS_DESTROYED;
  REQUIRE(!(((struct event *)start)->flags & CU_EVENT_DISABLE_TIMING));
  return sim_elapsed(ms, (void *)start, (void *)end);
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) { return *module = (void *)1, CUDA_SUCCESS; }

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  *function = (void *)sim_kernel(name);
  return *function ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                        unsigned bz, unsigned shared, CUstream handle, void **parameters, void **extra) {
  DRIVER_CALL;
  STREAM(handle);
  if (function == (void *)sim_kernel("probe"))
    REQUIRE(gy == 3 && gz == 4 && bx == 5 && by == 6 && bz == 7 && shared == 8);
  void *markers[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, CU_LAUNCH_PARAM_BUFFER_SIZE, CU_LAUNCH_PARAM_END};
  return sim_launch((void *)function, (unsigned[]){gx, gy, gz}, stream, parameters, extra, markers, NULL, NULL);
}

CUresult cuMemAlloc(CUdeviceptr *block, size_t bytes) { return *block = (CUdeviceptr)malloc(bytes), CUDA_SUCCESS; }
CUresult cuMemFree(CUdeviceptr block) { return sim_wait_idle(), free((void *)block), CUDA_SUCCESS; }

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
  return sim_wait_idle(), memcpy((void *)to, from, bytes), CUDA_SUCCESS;
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return sim_wait_idle(), memcpy(to, (void *)from, bytes), CUDA_SUCCESS;
}
