/* Goes in front of the Level Zero loader, for a program that found its drivers with zeInitDrivers.
 * Debian's header is older than that function. */
#include <dlfcn.h>
#include <level_zero/ze_api.h>
#include <stdlib.h>

struct driver_kinds {
  uint32_t type;
  const void *next;
  uint32_t flags;
};

ze_result_t zeInitDrivers(uint32_t *count, ze_driver_handle_t *drivers, struct driver_kinds *kinds) {
  if (kinds->type != 0x00020021 || kinds->next || kinds->flags != 1) abort();
  return ((__typeof__(zeDriverGet) *)dlsym(RTLD_NEXT, "zeDriverGet"))(count, drivers);
}

/* The two must not be used together. */
ze_result_t zeDriverGet(uint32_t *count, ze_driver_handle_t *drivers) {
  (void)count, (void)drivers;
  abort();
}
