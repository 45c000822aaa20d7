/* Two ways in which GHC ends a program that deserve a report. The base library calls into GHC's
 * runtime for each. A static link comes here by the package's --wrap options; a dynamic one finds
 * our weak definitions first, since a library is searched before those that it depends on. */

#define _GNU_SOURCE

#include "Rts.h"
#include "accmon.h"

#include <dlfcn.h>

typedef void end_by_signal(int signal, int is_fast);
typedef void report(void);

end_by_signal __real_shutdownHaskellAndSignal __attribute__((weak));
report __real_reportHeapOverflow __attribute__((weak));

/* After Ctrl-C, GHC shuts down and then dies by the signal, so that no exit handler runs. */
static void __attribute__((noreturn)) finish_and_die(end_by_signal *die, int signal, int is_fast) {
  if (!is_fast) hs_exit_nowait();
  accmon_finish();
  die(signal, 1);
  __builtin_unreachable();
}

void __wrap_shutdownHaskellAndSignal(int signal, int is_fast) {
  finish_and_die(__real_shutdownHaskellAndSignal, signal, is_fast);
}

__attribute__((weak)) void shutdownHaskellAndSignal(int signal, int is_fast) {
  finish_and_die((end_by_signal *)dlsym(RTLD_NEXT, "shutdownHaskellAndSignal"), signal, is_fast);
}

void __wrap_reportHeapOverflow(void) {
  accmon_accelerate_heap_exhausted();
  __real_reportHeapOverflow();
}

__attribute__((weak)) void reportHeapOverflow(void) {
  accmon_accelerate_heap_exhausted();
  ((report *)dlsym(RTLD_NEXT, "reportHeapOverflow"))();
}
