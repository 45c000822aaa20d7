/* Stands in for the Level Zero loader: a card with two tiles, then an integrated GPU. With
 * -DOLD_LOADER it has no zesInit. */
#include <level_zero/zes_api.h>

#include "fake_privilege.h"
#include "strict.h"

struct _ze_driver_handle_t {
  int unused;
};
struct _ze_device_handle_t {
  unsigned first_module, modules;
};
struct _zes_mem_handle_t {
  zes_mem_loc_t location;
  uint64_t gib;
};

static struct _ze_driver_handle_t drivers[2];
static struct _ze_device_handle_t devices[2] = {{0, 3}, {3, 1}};
static struct _zes_mem_handle_t modules[4] = {
    {ZES_MEM_LOC_DEVICE, 64}, {ZES_MEM_LOC_SYSTEM, 512}, {ZES_MEM_LOC_DEVICE, 64}, {ZES_MEM_LOC_SYSTEM, 16}};
static enum { NEITHER, CORE, SYSMAN } initialised;

/* What each module has read. It has written half as much. */
uint64_t sysman_traffic = 1000000;

static ze_result_t list_drivers(uint32_t *count, ze_driver_handle_t *out) {
  REQUIRE(*count == (out ? 2 : 0));
  for (*count = 0; *count < 2; ++*count)
    if (out) out[*count] = &drivers[*count];
  return ZE_RESULT_SUCCESS;
}

static ze_result_t list_devices(ze_driver_handle_t driver, uint32_t *count, ze_device_handle_t *out) {
  REQUIRE((driver == &drivers[0] || driver == &drivers[1]) && *count == (out ? 1 : 0));
  *count = 1;
  if (out) *out = &devices[driver - drivers];
  return ZE_RESULT_SUCCESS;
}

/* With ZES_ENABLE_SYSMAN, an older card may have been started through the core, which rules out zesInit. A newer one
 * has no such route: there the core's handles are not Sysman's. */
static ze_result_t initialise(int mode) {
  REQUIRE(mode == SYSMAN || getenv("ZES_ENABLE_SYSMAN"));
  if (mode == SYSMAN && asked("core_came_first")) return ZE_RESULT_ERROR_UNINITIALIZED;
  REQUIRE(mode == SYSMAN || !asked("newer_card"));
  initialised = mode;
  return ZE_RESULT_SUCCESS;
}

#define ENTRY_POINTS(prefix, mode)                                                                     \
  ze_result_t prefix##Init(ze_init_flags_t flags) {                                                    \
    REQUIRE(flags == 0);                                                                               \
    return initialise(mode);                                                                           \
  }                                                                                                    \
  ze_result_t prefix##DriverGet(uint32_t *count, ze_driver_handle_t *out) {                            \
    REQUIRE(initialised == mode);                                                                      \
    return list_drivers(count, out);                                                                   \
  }                                                                                                    \
  ze_result_t prefix##DeviceGet(ze_driver_handle_t driver, uint32_t *count, ze_device_handle_t *out) { \
    REQUIRE(initialised == mode);                                                                      \
    return list_devices(driver, count, out);                                                           \
  }

ENTRY_POINTS(ze, CORE)
#ifndef OLD_LOADER
ENTRY_POINTS(zes, SYSMAN)
#endif

ze_result_t zesDeviceGetProperties(zes_device_handle_t device, zes_device_properties_t *out) {
  REQUIRE(out->stype == ZES_STRUCTURE_TYPE_DEVICE_PROPERTIES && !out->pNext);
  REQUIRE(out->core.stype == ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES && !out->core.pNext);
  memset(&out->core.type, 'x', sizeof *out - offsetof(zes_device_properties_t, core.type));
  strcpy(out->core.name, device == devices ? "Fake Max" : "Fake Iris");
  return ZE_RESULT_SUCCESS;
}

ze_result_t zesDeviceEnumMemoryModules(zes_device_handle_t device, uint32_t *count, zes_mem_handle_t *out) {
  REQUIRE((device == &devices[0] || device == &devices[1]) && *count == (out ? device->modules : 0));
  for (*count = 0; *count < device->modules; ++*count)
    if (out) out[*count] = &modules[device->first_module + *count];
  return ZE_RESULT_SUCCESS;
}

ze_result_t zesMemoryGetProperties(zes_mem_handle_t module, zes_mem_properties_t *out) {
  REQUIRE(out->stype == ZES_STRUCTURE_TYPE_MEM_PROPERTIES && !out->pNext);
  *out = (zes_mem_properties_t){.stype = out->stype, .subdeviceId = 1, .location = module->location};
  return ZE_RESULT_SUCCESS;
}

ze_result_t zesMemoryGetState(zes_mem_handle_t module, zes_mem_state_t *out) {
  REQUIRE(out->stype == ZES_STRUCTURE_TYPE_MEM_STATE && !out->pNext);
  /* For the host's memory, these are its MemAvailable and MemFree. */
  out->size = module->gib << 30, out->free = out->size / 4 * (module == modules ? 3 : 2);
  if (asked("unprivileged") || asked("all_free")) out->free = out->size;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zesMemoryGetBandwidth(zes_mem_handle_t module, zes_mem_bandwidth_t *out) {
  if (module->location == ZES_MEM_LOC_SYSTEM) return ZE_RESULT_ERROR_INSUFFICIENT_PERMISSIONS;
  *out = (zes_mem_bandwidth_t){.readCounter = sysman_traffic, .writeCounter = sysman_traffic / 2};
  return ZE_RESULT_SUCCESS;
}
