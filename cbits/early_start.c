/* A library of its own, which `accmon run --heap` preloads ahead of libaccmon.so.
 *
 * The loader runs a preloaded library's constructors after those of the program's libraries, whose
 * blocks would be missed. But each library first calls gprof's hook, if anything defines it, and
 * opening libaccmon.so from there starts it at once. */

#define _GNU_SOURCE
#include <dlfcn.h>

void __gmon_start__(void);

void __gmon_start__(void) {
  static int was_called;
  if (was_called) return;
  was_called = 1;
  Dl_info monitor;
  void *function = dlsym(RTLD_NEXT, "accmon_version");
  if (!function || !dladdr(function, &monitor) || !dlopen(monitor.dli_fname, RTLD_LAZY | RTLD_NOLOAD)) dlerror();
}
