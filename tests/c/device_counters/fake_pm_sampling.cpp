// Stands in for CUPTI's PM sampling. It is C++ because NVIDIA's header is.
#include <cupti_pmsampling.h>
#include <cupti_profiler_host.h>
#include <cupti_profiler_target.h>
#include <cupti_target.h>
#include <dlfcn.h>

#include "fake_nvidia.h"

static bool initialised, torn_down;

#define CALL(function, Params) CUptiResult function(Params *p)
#define CHECKED(Params)                                                \
  REQUIRE(p->structSize == Params##_STRUCT_SIZE && !p->pPriv);         \
  REQUIRE(LOAD(nvidia.cuda_is_up) && initialised && !LOAD(torn_down)); \
  ADD(nvidia.calls, 1)

static const char *METRICS[] = {"dram__bytes_read", "dram__bytes_write", "sm__cycles_active", "sm__cycles_elapsed",
                                "lts__second_pass"};

struct CUpti_Profiler_Host_Object {
  bool is_live;
  unsigned scheduled;
};

struct CUpti_PmSampling_Object {
  bool is_enabled, is_configured, is_started;
  size_t device;
  unsigned scheduled;
  // The bytes of a sample that is partly decoded, which are lost if the image is cleared.
  bool is_mid_sample;
};
static CUpti_PmSampling_Object samplers[2];

struct Image {
  CUpti_PmSampling_Object *sampler;
  size_t capacity, populated, completed;
  long bytes[];
};

// The bit of a metric with its roll-up, or 0.
static unsigned bit_of(const char *name) {
  for (unsigned i = 0; i < 5; i++) {
    size_t length = strlen(METRICS[i]);
    if (!strncmp(name, METRICS[i], length) && (!strcmp(name + length, ".sum") || !strcmp(name + length, ".avg")))
      return 1u << i;
  }
  return 0;
}

static Image *image_at(const uint8_t *bytes, size_t size) {
  Image *image = (Image *)bytes;
  REQUIRE(image->sampler && size == sizeof(Image) + image->capacity * sizeof(long));
  return image;
}

CUptiResult cuptiGetResultString(CUptiResult, const char **text) {
  *text = "a CUPTI error";
  return CUPTI_SUCCESS;
}

CALL(cuptiProfilerInitialize, CUpti_Profiler_Initialize_Params) {
  // As in the real library, a helper is opened by its bare name, and an exit handler destroys
  // what later calls would need.
  if (!dlopen("libnvperf_host.so", RTLD_NOW)) return CUPTI_ERROR_NOT_INITIALIZED;
  if (!initialised) atexit([] { STORE(torn_down, true); });
  initialised = true;
  CHECKED(CUpti_Profiler_Initialize_Params);
  return CUPTI_SUCCESS;
}

CALL(cuptiDeviceGetChipName, CUpti_Device_GetChipName_Params) {
  CHECKED(CUpti_Device_GetChipName_Params);
  REQUIRE(p->deviceIndex < 2);
  p->pChipName = "FAKE100";
  return CUPTI_SUCCESS;
}

CALL(cuptiPmSamplingGetCounterAvailability, CUpti_PmSampling_GetCounterAvailability_Params) {
  CHECKED(CUpti_PmSampling_GetCounterAvailability_Params);
  if (asked("pm_forbidden")) return CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
  if (p->pCounterAvailabilityImage) {
    REQUIRE(p->counterAvailabilityImageSize == 4);
    memcpy(p->pCounterAvailabilityImage, "all", 4);
  }
  p->counterAvailabilityImageSize = 4;
  return CUPTI_SUCCESS;
}

CALL(cuptiProfilerHostInitialize, CUpti_Profiler_Host_Initialize_Params) {
  CHECKED(CUpti_Profiler_Host_Initialize_Params);
  REQUIRE(p->profilerType == CUPTI_PROFILER_TYPE_PM_SAMPLING && !strcmp(p->pChipName, "FAKE100"));
  REQUIRE(asked("pm_forbidden") || !memcmp(p->pCounterAvailabilityImage, "all", 4));
  p->pHostObject = (CUpti_Profiler_Host_Object *)calloc(1, sizeof *p->pHostObject);
  p->pHostObject->is_live = true;
  ADD(nvidia.hosts_live, 1);
  return CUPTI_SUCCESS;
}

CALL(cuptiProfilerHostDeinitialize, CUpti_Profiler_Host_Deinitialize_Params) {
  CHECKED(CUpti_Profiler_Host_Deinitialize_Params);
  REQUIRE(p->pHostObject->is_live);
  p->pHostObject->is_live = false;
  ADD(nvidia.hosts_live, -1);
  return CUPTI_SUCCESS;
}

CALL(cuptiProfilerHostGetBaseMetrics, CUpti_Profiler_Host_GetBaseMetrics_Params) {
  CHECKED(CUpti_Profiler_Host_GetBaseMetrics_Params);
  REQUIRE(p->pHostObject->is_live && p->metricType == CUPTI_METRIC_TYPE_COUNTER);
  p->ppMetricNames = METRICS, p->numMetrics = 5;
  return CUPTI_SUCCESS;
}

CALL(cuptiProfilerHostGetMetricProperties, CUpti_Profiler_Host_GetMetricProperties_Params) {
  CHECKED(CUpti_Profiler_Host_GetMetricProperties_Params);
  REQUIRE(p->pHostObject->is_live);
  p->pDescription = p->pMetricName;
  return CUPTI_SUCCESS;
}

CALL(cuptiProfilerHostConfigAddMetrics, CUpti_Profiler_Host_ConfigAddMetrics_Params) {
  CHECKED(CUpti_Profiler_Host_ConfigAddMetrics_Params);
  REQUIRE(p->pHostObject->is_live && !p->pHostObject->scheduled);
  for (size_t i = 0; i < p->numMetrics; i++) {
    REQUIRE(bit_of(p->ppMetricNames[i]));
    p->pHostObject->scheduled |= bit_of(p->ppMetricNames[i]);
  }
  return CUPTI_SUCCESS;
}

CALL(cuptiProfilerHostGetConfigImageSize, CUpti_Profiler_Host_GetConfigImageSize_Params) {
  CHECKED(CUpti_Profiler_Host_GetConfigImageSize_Params);
  REQUIRE(p->pHostObject->scheduled);
  p->configImageSize = 1;
  return CUPTI_SUCCESS;
}

CALL(cuptiProfilerHostGetConfigImage, CUpti_Profiler_Host_GetConfigImage_Params) {
  CHECKED(CUpti_Profiler_Host_GetConfigImage_Params);
  REQUIRE(p->configImageSize == 1);
  *p->pConfigImage = p->pHostObject->scheduled;
  return CUPTI_SUCCESS;
}

CALL(cuptiProfilerHostGetNumOfPasses, CUpti_Profiler_Host_GetNumOfPasses_Params) {
  CHECKED(CUpti_Profiler_Host_GetNumOfPasses_Params);
  p->numOfPasses = *p->pConfigImage > 16 ? 2 : 1;
  return CUPTI_SUCCESS;
}

CALL(cuptiPmSamplingEnable, CUpti_PmSampling_Enable_Params) {
  if (asked("slow_set_up")) {
    atexit([] { STORE(torn_down, true), usleep(200000); });
    STORE(nvidia.in_set_up, 1);
    usleep(100000);
  }
  CHECKED(CUpti_PmSampling_Enable_Params);
  if (asked("pm_forbidden")) return CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
  if (samplers[p->deviceIndex].is_enabled) return CUPTI_ERROR_HARDWARE_BUSY;
  p->pPmSamplingObject = &(samplers[p->deviceIndex] = {true, false, false, p->deviceIndex, 0, false});
  ADD(nvidia.samplers_live, 1);
  return CUPTI_SUCCESS;
}

CALL(cuptiPmSamplingDisable, CUpti_PmSampling_Disable_Params) {
  CHECKED(CUpti_PmSampling_Disable_Params);
  REQUIRE(p->pPmSamplingObject->is_enabled && !p->pPmSamplingObject->is_started);
  *p->pPmSamplingObject = {};
  ADD(nvidia.samplers_live, -1);
  return CUPTI_SUCCESS;
}

// The second device, like an A100, has no timer.
CALL(cuptiPmSamplingSetConfig, CUpti_PmSampling_SetConfig_Params) {
  CHECKED(CUpti_PmSampling_SetConfig_Params);
  CUpti_PmSampling_Object *sampler = p->pPmSamplingObject;
  REQUIRE(sampler->is_enabled && p->configSize == 1 && *p->pConfig <= 16);
  REQUIRE(p->hardwareBufferSize >= 1 << 20 && p->samplingInterval >= 1000);
  REQUIRE(p->hwBufferAppendMode == CUPTI_PM_SAMPLING_HARDWARE_BUFFER_APPEND_MODE_KEEP_OLDEST);
  if (asked("pm_bad_config")) return CUPTI_ERROR_UNKNOWN;
  if (sampler->device == 1 && p->triggerMode != CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_SYSCLK_INTERVAL)
    return CUPTI_ERROR_INVALID_PARAMETER;
  sampler->is_configured = true, sampler->scheduled = *p->pConfig;
  return CUPTI_SUCCESS;
}

CALL(cuptiPmSamplingGetCounterDataSize, CUpti_PmSampling_GetCounterDataSize_Params) {
  CHECKED(CUpti_PmSampling_GetCounterDataSize_Params);
  REQUIRE(p->pPmSamplingObject->is_configured && p->numMetrics && bit_of(p->pMetricNames[0]));
  p->counterDataSize = sizeof(Image) + p->maxSamples * sizeof(long);
  return CUPTI_SUCCESS;
}

CALL(cuptiPmSamplingCounterDataImageInitialize, CUpti_PmSampling_CounterDataImage_Initialize_Params) {
  CHECKED(CUpti_PmSampling_CounterDataImage_Initialize_Params);
  REQUIRE(p->pPmSamplingObject->is_configured && !p->pPmSamplingObject->is_mid_sample);
  memset(p->pCounterData, 0, p->counterDataSize);
  Image *image = (Image *)p->pCounterData;
  image->sampler = p->pPmSamplingObject;
  image->capacity = (p->counterDataSize - sizeof(Image)) / sizeof(long);
  return CUPTI_SUCCESS;
}

CALL(cuptiPmSamplingStart, CUpti_PmSampling_Start_Params) {
  CHECKED(CUpti_PmSampling_Start_Params);
  REQUIRE(p->pPmSamplingObject->is_configured && !p->pPmSamplingObject->is_started);
  p->pPmSamplingObject->is_started = true;
  return CUPTI_SUCCESS;
}

CALL(cuptiPmSamplingStop, CUpti_PmSampling_Stop_Params) {
  CHECKED(CUpti_PmSampling_Stop_Params);
  REQUIRE(p->pPmSamplingObject->is_started);
  p->pPmSamplingObject->is_started = false;
  return CUPTI_SUCCESS;
}

// Calls take turns to begin a sample and to finish it, so traffic shows late. Each sample of the
// backlog has 2 bytes.
CALL(cuptiPmSamplingDecodeData, CUpti_PmSampling_DecodeData_Params) {
  CHECKED(CUpti_PmSampling_DecodeData_Params);
  CUpti_PmSampling_Object *sampler = p->pPmSamplingObject;
  Image *image = image_at(p->pCounterDataImage, p->counterDataImageSize);
  REQUIRE(sampler->is_started && image->sampler == sampler);
  p->overflow = __atomic_exchange_n(&nvidia.overflow, 0, __ATOMIC_SEQ_CST);
  bool was_mid_sample = sampler->is_mid_sample;
  image->completed = image->populated;
  for (; image->completed < image->capacity && LOAD(nvidia.backlog) > 0; ADD(nvidia.backlog, -1))
    image->bytes[image->completed++] = 2;
  image->populated = image->completed;
  bool is_full = image->completed == image->capacity;
  sampler->is_mid_sample = !was_mid_sample && !is_full;
  if (sampler->is_mid_sample)
    image->bytes[image->populated++] = __atomic_exchange_n(&nvidia.traffic[sampler->device], 0, __ATOMIC_SEQ_CST);
  p->decodeStopReason = is_full ? CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL
                                : CUPTI_PM_SAMPLING_DECODE_STOP_REASON_END_OF_RECORDS;
  return CUPTI_SUCCESS;
}

CALL(cuptiPmSamplingGetCounterDataInfo, CUpti_PmSampling_GetCounterDataInfo_Params) {
  CHECKED(CUpti_PmSampling_GetCounterDataInfo_Params);
  Image *image = image_at(p->pCounterDataImage, p->counterDataImageSize);
  p->numTotalSamples = image->capacity;
  p->numPopulatedSamples = image->populated, p->numCompletedSamples = image->completed;
  return CUPTI_SUCCESS;
}

CALL(cuptiProfilerHostEvaluateToGpuValues, CUpti_Profiler_Host_EvaluateToGpuValues_Params) {
  CHECKED(CUpti_Profiler_Host_EvaluateToGpuValues_Params);
  Image *image = image_at(p->pCounterDataImage, p->counterDataImageSize);
  REQUIRE(p->pHostObject->is_live && p->rangeIndex < image->completed);
  for (size_t i = 0; i < p->numMetrics; i++) {
    unsigned bit = bit_of(p->ppMetricNames[i]);
    REQUIRE(bit & image->sampler->scheduled);
    p->pMetricValues[i] = bit <= 2 ? image->bytes[p->rangeIndex] / bit : bit == 4 ? 25 : 100;
  }
  return CUPTI_SUCCESS;
}
