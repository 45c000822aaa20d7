/* Stands in for NVML, and for the few driver calls that name a device. */
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <cuda.h>
#include <malloc.h>
#include <math.h>
#include <nvml.h>
#include <stddef.h>
#include <time.h>

#include "fake_nvidia.h"

struct fake_nvidia nvidia;

struct nvmlDevice_st {
  unsigned index;
};
static struct nvmlDevice_st gpus[2] = {{0}, {1}};
static int initialised;

struct nvmlGpmSample_st {
  int is_live;
  double taken_at;
};

static unsigned index_of(nvmlDevice_t gpu) {
  REQUIRE(initialised && (gpu == &gpus[0] || gpu == &gpus[1]));
  ADD(nvidia.calls, 1);
  return gpu->index;
}

#define GETTER(function, type, result)                 \
  nvmlReturn_t function(nvmlDevice_t gpu, type *out) { \
    unsigned index = index_of(gpu);                    \
    *out = result;                                     \
    return NVML_SUCCESS;                               \
  }

nvmlReturn_t nvmlInit_v2(void) {
  if (asked("no_driver")) return NVML_ERROR_DRIVER_NOT_LOADED;
  initialised = 1;
  return NVML_SUCCESS;
}

const char *nvmlErrorString(nvmlReturn_t status) { return status ? "an NVML error" : "success"; }

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) {
  REQUIRE(initialised);
  *count = 2;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *gpu) {
  REQUIRE(initialised && index < 2);
  *gpu = &gpus[index];
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t gpu, char *name, unsigned length) {
  REQUIRE(length >= NVML_DEVICE_NAME_V2_BUFFER_SIZE);
  snprintf(name, length, "Fake %u", index_of(gpu));
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t gpu, char *uuid, unsigned length) {
  REQUIRE(length >= NVML_DEVICE_UUID_V2_BUFFER_SIZE);
  snprintf(uuid, length, "GPU-a%u010203-0405-0607-0809-0a0b0c0d0e0f", index_of(gpu));
  return NVML_SUCCESS;
}

GETTER(nvmlDeviceGetUtilizationRates, nvmlUtilization_t, ((nvmlUtilization_t){.gpu = 70 + index, .memory = 30}))
GETTER(nvmlDeviceGetNumGpuCores, unsigned, index ? 108 * 64 : 132 * 128)
GETTER(nvmlDeviceGetMemoryBusWidth, unsigned, 5120 + index)

nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t gpu, int *major, int *minor) {
  *major = index_of(gpu) ? 8 : 9, *minor = 0;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t gpu, nvmlMemory_v2_t *memory) {
  REQUIRE(memory->version == nvmlMemory_v2);
  memory->total = 80ull << 30, memory->reserved = 1ull << 30;
  memory->used = (20ull + index_of(gpu)) << 30;
  memory->free = memory->total - memory->reserved - memory->used;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t gpu, unsigned *milliwatts) {
  nvmlReturn_t status = asked("power_forbidden") ? NVML_ERROR_NO_PERMISSION : LOAD(nvidia.power_status);
  *milliwatts = status ? 0 : 250500 + 1000 * index_of(gpu);
  ADD(nvidia.power_reads, 1);
  return status;
}

/* Each reading is 1.5 J above the last. */
nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t gpu, unsigned long long *millijoules) {
  static unsigned long long used[2] = {1ull << 40, 1ull << 41};
  *millijoules = ADD(used[index_of(gpu)], 1500);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t gpu, nvmlClockType_t clock, unsigned *mhz) {
  REQUIRE(clock == NVML_CLOCK_SM || clock == NVML_CLOCK_MEM);
  *mhz = (clock == NVML_CLOCK_SM ? 1400 : 2600) + index_of(gpu);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t gpu, nvmlClockType_t clock, unsigned *mhz) {
  nvmlDeviceGetClockInfo(gpu, clock, mhz);
  *mhz += 500;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t gpu, nvmlTemperatureSensors_t sensor, unsigned *celsius) {
  REQUIRE(sensor == NVML_TEMPERATURE_GPU);
  *celsius = 55;
  return index_of(gpu) ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetPcieThroughput(nvmlDevice_t gpu, nvmlPcieUtilCounter_t way, unsigned *kilobytes) {
  index_of(gpu);
  ADD(nvidia.in_pcie, 1);
  while (LOAD(nvidia.hold_pcie)) usleep(500);
  ADD(nvidia.in_pcie, -1);
  *kilobytes = way == NVML_PCIE_UTIL_TX_BYTES ? 3 : 5;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmQueryDeviceSupport(nvmlDevice_t gpu, nvmlGpmSupport_t *support) {
  REQUIRE(support->version == NVML_GPM_SUPPORT_VERSION);
  support->isSupportedDevice = index_of(gpu) == 0;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t *sample) {
  *sample = calloc(1, sizeof **sample);
  (*sample)->is_live = 1;
  ADD(nvidia.gpm_samples_live, 1);
  return NVML_SUCCESS;
}

/* The memory is kept, so that a later use is noticed. */
nvmlReturn_t nvmlGpmSampleFree(nvmlGpmSample_t sample) {
  REQUIRE(sample->is_live--);
  ADD(nvidia.gpm_samples_live, -1);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmSampleGet(nvmlDevice_t gpu, nvmlGpmSample_t sample) {
  REQUIRE(index_of(gpu) == 0 && sample->is_live);
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  sample->taken_at = now.tv_sec + now.tv_nsec / 1e9;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t *query) {
  REQUIRE(query->version == NVML_GPM_METRICS_GET_VERSION && query->numMetrics > 0);
  /* A driver may use the whole array of its own release, which more than doubled from CUDA 13.0 to 13.5. */
  REQUIRE(malloc_usable_size(query) >= offsetof(nvmlGpmMetricsGet_t, metrics) + 4 * 477 * sizeof *query->metrics);
  REQUIRE(query->sample1->is_live && query->sample2->is_live && query->sample1->taken_at > 0);
  REQUIRE(query->sample2->taken_at - query->sample1->taken_at > 0.1);
  for (nvmlGpmMetric_t *metric = query->metrics; metric < query->metrics + query->numMetrics; metric++) {
    metric->nvmlReturn = NVML_SUCCESS;
    switch (metric->metricId) {
      case NVML_GPM_METRIC_GRAPHICS_UTIL: metric->value = 99; break;
      case NVML_GPM_METRIC_SM_UTIL: metric->value = 88; break;
      case NVML_GPM_METRIC_SM_OCCUPANCY: metric->value = 77; break;
      case NVML_GPM_METRIC_INTEGER_UTIL: metric->value = 66; break;
      case NVML_GPM_METRIC_ANY_TENSOR_UTIL: metric->value = 55; break;
      case NVML_GPM_METRIC_DRAM_BW_UTIL: metric->value = 44; break;
      case NVML_GPM_METRIC_FP64_UTIL: metric->value = NAN; break;
      case NVML_GPM_METRIC_FP32_UTIL: metric->value = 32; break;
      case NVML_GPM_METRIC_FP16_UTIL: metric->value = 16; break;
      case NVML_GPM_METRIC_NVLINK_TOTAL_RX_PER_SEC: metric->value = 2; break;
      case NVML_GPM_METRIC_NVLINK_TOTAL_TX_PER_SEC: metric->nvmlReturn = NVML_ERROR_NOT_SUPPORTED; break;
      default: REQUIRE(!"a known metric");
    }
  }
  return NVML_SUCCESS;
}

void fake_cuda_init(void) { STORE(nvidia.cuda_is_up, 1); }

CUresult cuInit(unsigned flags) {
  REQUIRE(flags == 0 && asked("may_init"));
  fake_cuda_init();
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
  *count = 2;
  return LOAD(nvidia.cuda_is_up) ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  REQUIRE(LOAD(nvidia.cuda_is_up) && (ordinal == 0 || ordinal == 1));
  *device = 100 + (ordinal ^ asked("cuda_reversed"));
  return CUDA_SUCCESS;
}

#undef cuDeviceGetUuid
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
  REQUIRE(device == 100 || device == 101);
  for (int i = 0; i < 16; i++) uuid->bytes[i] = i ? i : 0xa0 + device - 100;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
  snprintf(name, length, "Fake %d", device - 100);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  REQUIRE(attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  *value = device == 100 ? 132 : 108;
  return CUDA_SUCCESS;
}
