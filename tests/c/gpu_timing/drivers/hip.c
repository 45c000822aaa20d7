/* A strict stand-in for libamdhip64, with two devices. EXT_LAUNCH is the symbol of the extended launch. */
#include <hip/hip_runtime_api.h>
#include <stdio.h>

#include "sim.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

static struct context *devices[2];
static struct stream *null_streams[2];
static _Thread_local int current;
static _Thread_local hipError_t last_error;

static hipError_t noted(hipError_t error) { return error ? last_error = error : error; }

#define RUNTIME_CALL ENTER(noted(hipErrorUnknown))

static struct stream *stream_of(hipStream_t stream) { return stream ? (void *)stream : null_streams[current]; }

hipError_t hipInit(unsigned flags) {
  for (int i = 0; i < 2 && !devices[i]; i++) null_streams[i] = sim_stream(devices[i] = sim_context(i));
  sim_start();
  return hipSuccess;
}

hipError_t hipRuntimeGetVersion(int *version) { return *version = 60342131, hipSuccess; }
hipError_t hipGetDeviceCount(int *count) { return *count = 2, hipSuccess; }
hipError_t hipPeekAtLastError(void) { return last_error; }
const char *hipGetErrorName(hipError_t error) { return "hipErrorUnknown"; }

hipError_t hipGetLastError(void) {
  hipError_t error = last_error;
  last_error = hipSuccess;
  return error;
}

hipError_t hipDeviceGetName(char *name, int size, hipDevice_t device) {
  snprintf(name, size, "Simulated GPU");
  return hipSuccess;
}

hipError_t hipGetDevice(int *device) {
  RUNTIME_CALL;
  *device = current;
  return hipSuccess;
}

hipError_t hipSetDevice(int device) {
  RUNTIME_CALL;
  if (device < 0 || device > 1) return noted(hipErrorInvalidDevice);
  current = device;
  return hipSuccess;
}

hipError_t hipStreamCreate(hipStream_t *stream) {
  RUNTIME_CALL;
  *stream = (void *)sim_stream(devices[current]);
  return hipSuccess;
}

int hipGetStreamDeviceId(hipStream_t stream) {
  ENTER(-1);
  return stream_of(stream)->context->device;
}

hipError_t hipStreamIsCapturing(hipStream_t stream, hipStreamCaptureStatus *status) {
  RUNTIME_CALL;
  *status = stream_of(stream)->capturing ? hipStreamCaptureStatusActive : hipStreamCaptureStatusNone;
  return hipSuccess;
}

hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode mode) {
  RUNTIME_CALL;
  sim_begin_capture((void *)stream, mode == hipStreamCaptureModeGlobal);
  return hipSuccess;
}

hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t *graph) {
  RUNTIME_CALL;
  return sim_end_capture((void *)stream) ? hipSuccess : hipErrorStreamCaptureInvalidated;
}

hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode *mode) {
  _Static_assert(hipStreamCaptureModeRelaxed == 2, "the simulation's value");
  RUNTIME_CALL;
  *mode = sim_exchange_mode(*mode);
  return hipSuccess;
}

hipError_t hipEventCreateWithFlags(hipEvent_t *event, unsigned flags) {
  RUNTIME_CALL;
  *event = (void *)sim_event(devices[current], flags);
  return hipSuccess;
}

hipError_t hipEventDestroy(hipEvent_t event) {
  RUNTIME_CALL;
  sim_destroy_event((void *)event);
  return hipSuccess;
}

hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
  RUNTIME_CALL;
  return noted(sim_record((void *)event, stream_of(stream)));
}

hipError_t hipEventElapsedTime(float *ms, hipEvent_t start, hipEvent_t end) {
  _Static_assert((int)hipErrorNotReady == SIM_NOT_READY, "the simulation's value");
  RUNTIME_CALL;
  return noted(sim_elapsed(ms, (void *)start, (void *)end));
}

hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module, const char *name) {
  *function = (void *)sim_kernel(name);
  return hipSuccess;
}

static void *const markers[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, HIP_LAUNCH_PARAM_BUFFER_SIZE, HIP_LAUNCH_PARAM_END};

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                                 unsigned by, unsigned bz, unsigned shared, hipStream_t stream, void **parameters,
                                 void **extra) {
  RUNTIME_CALL;
  REQUIRE(gy == 3 && gz == 4 && bx == 5 && by == 6 && bz == 7 && shared == 8);
  unsigned grid[] = {gx, gy, gz};
  return noted(sim_launch((void *)function, grid, stream_of(stream), parameters, extra, markers, NULL, NULL));
}

#ifdef EXT_LAUNCH
/* hip_ext.h is C++ only. The mangled symbol, which a test finds in the real runtime, fixes these types. */
hipError_t EXT_LAUNCH(hipFunction_t function, uint32_t x, uint32_t y, uint32_t z, uint32_t bx, uint32_t by, uint32_t bz,
                      size_t shared, hipStream_t stream, void **parameters, void **extra, hipEvent_t start,
                      hipEvent_t end, uint32_t flags) {
  RUNTIME_CALL;
  REQUIRE(y == 3 * by && z == 4 * bz && bx == 5 && by == 6 && bz == 7 && shared == 8 && flags == 0);
  unsigned items[] = {x, y, z};
  return noted(
      sim_launch((void *)function, items, stream_of(stream), parameters, extra, markers, (void *)start, (void *)end));
}
#endif
