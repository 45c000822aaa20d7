/* Uses libc10.so, whose path is the case's argument, as a binding would. It may be loaded already. */

#include <dlfcn.h>

#include "c10.h"
#include "cases.h"

static const struct c10 *load(void) {
  void *library = dlopen(arguments[0], RTLD_NOW | RTLD_LOCAL);
  CHECK(library);
  return dlsym(library, "c10");
}

CASE(tensors) {
  const struct c10 *torch = load();
  torch->host_free(torch->host_alloc(5 * MIB));
  torch->host_alloc(3 * MIB);
  torch->map_file((void *)0x1000, 64 * MIB);
  torch->device_alloc(2 * MIB);
  torch->device_free(torch->device_alloc(8 * MIB), 8 * MIB);
  torch->start_profiler();
  torch->host_free(torch->host_alloc(100));
  torch->device_free(torch->device_alloc(512), 512);
  CHECK(!torch->device_alloc(19 * MIB));
  CHECK(torch->profiled_bytes() == 100 + 512 + 19 * MIB);
  CHECK(accmon_version());
}

CASE(idle) { CHECK(load() && accmon_version()); }
