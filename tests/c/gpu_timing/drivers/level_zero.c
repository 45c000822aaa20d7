/* A strict Level Zero driver, with two devices, for the real loader to load. */
#include <level_zero/ze_ddi.h>
#include <stdlib.h>
#include <string.h>

#include "sim.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

#define DRIVER_CALL ENTER(ZE_RESULT_ERROR_UNKNOWN)
#define TICKS_A_SECOND 19200000

struct pool {
  struct context *context;
  ze_event_pool_flags_t flags;
  uint32_t count;
  struct event *events[];
};

static long driver, devices[2];

static int valid_bits(void) { return getenv("SIM_TIMESTAMP_BITS") ? atoi(getenv("SIM_TIMESTAMP_BITS")) : 32; }

static uint64_t ticks(int64_t ns, int bits) {
  return (uint64_t)(int64_t)((__int128)ns * TICKS_A_SECOND / 1000000000) & UINT64_MAX >> (64 - bits);
}

static ze_result_t init(ze_init_flags_t flags) { return sim_start(), ZE_RESULT_SUCCESS; }

static ze_result_t driver_get(uint32_t *count, ze_driver_handle_t *drivers) {
  *count = 1;
  if (drivers) *drivers = (void *)&driver;
  return ZE_RESULT_SUCCESS;
}

static ze_result_t driver_version(ze_driver_handle_t driver, ze_api_version_t *version) {
  return *version = ZE_API_VERSION_CURRENT, ZE_RESULT_SUCCESS;
}

static ze_result_t driver_properties(ze_driver_handle_t driver, ze_driver_properties_t *properties) {
  return properties->driverVersion = 1, ZE_RESULT_SUCCESS;
}

static ze_result_t driver_extensions(ze_driver_handle_t driver, uint32_t *count,
                                     ze_driver_extension_properties_t *extensions) {
  return *count = 0, ZE_RESULT_SUCCESS;
}

static ze_result_t device_get(ze_driver_handle_t driver, uint32_t *count, ze_device_handle_t *found) {
  DRIVER_CALL;
  for (uint32_t i = 0; found && i < *count && i < 2; i++) found[i] = (void *)&devices[i];
  *count = 2;
  return ZE_RESULT_SUCCESS;
}

static ze_result_t device_properties(ze_device_handle_t device, ze_device_properties_t *properties) {
  DRIVER_CALL;
  bool in_ticks = properties->stype == ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2 && !getenv("SIM_OLD_DRIVER");
  *properties = (ze_device_properties_t){
      .stype = properties->stype,
      .type = ZE_DEVICE_TYPE_GPU,
      .timerResolution = in_ticks ? TICKS_A_SECOND : 1000000000 / TICKS_A_SECOND,
      .timestampValidBits = valid_bits() < 36 ? 36 : valid_bits(),
      .kernelTimestampValidBits = valid_bits(),
      .name = "Simulated GPU",
  };
  return ZE_RESULT_SUCCESS;
}

static ze_result_t global_timestamps(ze_device_handle_t device, uint64_t *host, uint64_t *on_device) {
  DRIVER_CALL;
  *host = 12345;
  *on_device = ticks(sim_device_now(), valid_bits() < 36 ? 36 : valid_bits());
  return ZE_RESULT_SUCCESS;
}

static ze_result_t context_create(ze_driver_handle_t driver, const ze_context_desc_t *description,
                                  ze_context_handle_t *context) {
  DRIVER_CALL;
  *context = (void *)sim_context(0);
  return ZE_RESULT_SUCCESS;
}

static ze_result_t context_destroy(ze_context_handle_t context) {
  DRIVER_CALL;
  sim_end_context((void *)context);
  return ZE_RESULT_SUCCESS;
}

static ze_result_t pool_create(ze_context_handle_t context, const ze_event_pool_desc_t *description,
                               uint32_t device_count, ze_device_handle_t *devices, ze_event_pool_handle_t *made) {
  DRIVER_CALL;
  REQUIRE(((struct context *)context)->alive);
  REQUIRE(description->flags & ZE_EVENT_POOL_FLAG_HOST_VISIBLE);
  struct pool *pool = calloc(1, sizeof *pool + description->count * sizeof *pool->events);
  *pool = (struct pool){(void *)context, description->flags, description->count};
  sim_count_pools(1);
  *made = (void *)pool;
  return ZE_RESULT_SUCCESS;
}

static ze_result_t pool_destroy(ze_event_pool_handle_t handle) {
  DRIVER_CALL;
  struct pool *pool = (void *)handle;
  REQUIRE(pool->count > 0 && pool->context->alive);
  for (uint32_t i = 0; i < pool->count; i++) REQUIRE(!pool->events[i] || pool->events[i]->destroyed);
  pool->count = 0;
  sim_count_pools(-1);
  return ZE_RESULT_SUCCESS;
}

static ze_result_t event_create(ze_event_pool_handle_t handle, const ze_event_desc_t *description,
                                ze_event_handle_t *event) {
  DRIVER_CALL;
  struct pool *pool = (void *)handle;
  REQUIRE(description->index < pool->count && !pool->events[description->index]);
  *event = (void *)(pool->events[description->index] = sim_event(pool->context, pool->flags));
  return ZE_RESULT_SUCCESS;
}

static ze_result_t event_destroy(ze_event_handle_t event) {
  DRIVER_CALL;
  sim_destroy_event((void *)event);
  return ZE_RESULT_SUCCESS;
}

static ze_result_t event_signal(ze_event_handle_t handle) {
  DRIVER_CALL;
  struct event *event = (void *)handle;
  sim_check_event(event);
  event->stamped = true;
  return ZE_RESULT_SUCCESS;
}

static ze_result_t event_reset(ze_event_handle_t handle) {
  DRIVER_CALL;
  struct event *event = (void *)handle;
  sim_check_event(event);
  REQUIRE(!event->queued && event->visible_at <= sim_now());
  event->stamped = false;
  return ZE_RESULT_SUCCESS;
}

static ze_result_t event_status(ze_event_handle_t event) {
  DRIVER_CALL;
  sim_check_event((void *)event);
  return sim_is_done((void *)event) ? ZE_RESULT_SUCCESS : ZE_RESULT_NOT_READY;
}

static ze_result_t event_timestamp(ze_event_handle_t handle, ze_kernel_timestamp_result_t *result) {
  DRIVER_CALL;
  struct event *event = (void *)handle;
  sim_check_event(event);
  REQUIRE(event->flags & ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP);
  if (!sim_is_done(event)) return ZE_RESULT_NOT_READY;
  *result = (ze_kernel_timestamp_result_t){
      .global = {ticks(event->begin, valid_bits()), ticks(event->end, valid_bits())},
      .context = {1, 2},
  };
  return ZE_RESULT_SUCCESS;
}

static ze_result_t list_create_immediate(ze_context_handle_t context, ze_device_handle_t device,
                                         const ze_command_queue_desc_t *description, ze_command_list_handle_t *list) {
  DRIVER_CALL;
  *list = (void *)sim_stream((void *)context);
  return ZE_RESULT_SUCCESS;
}

static ze_result_t list_reset(ze_command_list_handle_t list) { return ZE_RESULT_SUCCESS; }
static ze_result_t list_destroy(ze_command_list_handle_t list) { return ZE_RESULT_SUCCESS; }

static ze_result_t append_barrier(ze_command_list_handle_t list, ze_event_handle_t signal, uint32_t wait_count,
                                  ze_event_handle_t *waits) {
  DRIVER_CALL;
  REQUIRE(wait_count == 0);
  sim_enqueue((void *)list, (struct operation){.after = (void *)signal, .is_one_shot = true});
  return ZE_RESULT_SUCCESS;
}

static ze_result_t append_launch(ze_command_list_handle_t list, ze_kernel_handle_t kernel,
                                 const ze_group_count_t *groups, ze_event_handle_t signal, uint32_t wait_count,
                                 ze_event_handle_t *waits) {
  DRIVER_CALL;
  if (groups->groupCountX == 0) return ZE_RESULT_ERROR_INVALID_ARGUMENT;
  REQUIRE(groups->groupCountY == 3 && groups->groupCountZ == 4);
  for (uint32_t i = 0; i < wait_count; i++)
    if (!sim_is_done((void *)waits[i])) return ZE_RESULT_ERROR_INVALID_SYNCHRONIZATION_OBJECT;
  struct operation operation = {.kernel = sim_kernel("probe"), .after = (void *)signal, .is_one_shot = true};
  memcpy(operation.arguments, kernel, sizeof(struct sim_probe));
  sim_enqueue((void *)list, operation);
  return ZE_RESULT_SUCCESS;
}

static ze_result_t module_create(ze_context_handle_t context, ze_device_handle_t device,
                                 const ze_module_desc_t *description, ze_module_handle_t *made,
                                 ze_module_build_log_handle_t *log) {
  return *made = calloc(1, 1), ZE_RESULT_SUCCESS;
}

static ze_result_t module_destroy(ze_module_handle_t module) { return ZE_RESULT_SUCCESS; }

static ze_result_t kernel_create(ze_module_handle_t module, const ze_kernel_desc_t *description,
                                 ze_kernel_handle_t *kernel) {
  return *kernel = calloc(1, sizeof(struct sim_probe)), ZE_RESULT_SUCCESS;
}

static ze_result_t kernel_destroy(ze_kernel_handle_t kernel) { return ZE_RESULT_SUCCESS; }

static ze_result_t kernel_argument(ze_kernel_handle_t kernel, uint32_t index, size_t size, const void *value) {
  return memcpy(kernel, value, size), ZE_RESULT_SUCCESS;
}

/* Fields are set one by one, since a newer loader's tables are larger than these. */
#define TABLE(name, type, ...)                                                      \
  ze_result_t name##ProcAddrTable(ze_api_version_t version, type##_dditable_t *t) { \
    __VA_ARGS__;                                                                    \
    return ZE_RESULT_SUCCESS;                                                       \
  }

TABLE(zeGetGlobal, ze_global, t->pfnInit = init)
TABLE(zeGetDriver, ze_driver, t->pfnGet = driver_get, t->pfnGetApiVersion = driver_version,
      t->pfnGetProperties = driver_properties, t->pfnGetExtensionProperties = driver_extensions)
TABLE(zeGetDevice, ze_device, t->pfnGet = device_get, t->pfnGetProperties = device_properties,
      t->pfnGetGlobalTimestamps = global_timestamps)
TABLE(zeGetContext, ze_context, t->pfnCreate = context_create, t->pfnDestroy = context_destroy)
TABLE(zeGetCommandList, ze_command_list, t->pfnCreateImmediate = list_create_immediate, t->pfnDestroy = list_destroy,
      t->pfnReset = list_reset, t->pfnAppendBarrier = append_barrier, t->pfnAppendLaunchKernel = append_launch)
TABLE(zeGetEventPool, ze_event_pool, t->pfnCreate = pool_create, t->pfnDestroy = pool_destroy)
TABLE(zeGetEvent, ze_event, t->pfnCreate = event_create, t->pfnDestroy = event_destroy, t->pfnHostSignal = event_signal,
      t->pfnHostReset = event_reset, t->pfnQueryStatus = event_status, t->pfnQueryKernelTimestamp = event_timestamp)
TABLE(zeGetModule, ze_module, t->pfnCreate = module_create, t->pfnDestroy = module_destroy)
TABLE(zeGetKernel, ze_kernel, t->pfnCreate = kernel_create, t->pfnDestroy = kernel_destroy,
      t->pfnSetArgumentValue = kernel_argument)

/* Older loaders insist on every table. The symbols are set by hand, to avoid naming each table's type. */
#define EMPTY(name)                                                                               \
  ze_result_t empty_##name(ze_api_version_t version, void *table) __asm__(#name "ProcAddrTable"); \
  ze_result_t empty_##name(ze_api_version_t version, void *table) { return ZE_RESULT_SUCCESS; }

EMPTY(zeGetCommandQueue)
EMPTY(zeGetFence)
EMPTY(zeGetImage)
EMPTY(zeGetMem)
EMPTY(zeGetModuleBuildLog)
EMPTY(zeGetPhysicalMem)
EMPTY(zeGetSampler)
EMPTY(zeGetVirtualMem)
EMPTY(zesGetDriver)
EMPTY(zesGetDevice)
EMPTY(zesGetScheduler)
EMPTY(zesGetPerformanceFactor)
EMPTY(zesGetPower)
EMPTY(zesGetFrequency)
EMPTY(zesGetEngine)
EMPTY(zesGetStandby)
EMPTY(zesGetFirmware)
EMPTY(zesGetMemory)
EMPTY(zesGetFabricPort)
EMPTY(zesGetTemperature)
EMPTY(zesGetPsu)
EMPTY(zesGetFan)
EMPTY(zesGetLed)
EMPTY(zesGetRas)
EMPTY(zesGetDiagnostics)
EMPTY(zetGetDevice)
EMPTY(zetGetContext)
EMPTY(zetGetCommandList)
EMPTY(zetGetModule)
EMPTY(zetGetKernel)
EMPTY(zetGetMetricGroup)
EMPTY(zetGetMetric)
EMPTY(zetGetMetricStreamer)
EMPTY(zetGetMetricQueryPool)
EMPTY(zetGetMetricQuery)
EMPTY(zetGetTracerExp)
EMPTY(zetGetDebug)
