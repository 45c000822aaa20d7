/* The executable's own call of a hook, beside those of a library that has the runtime and `main`. */
#include "accmon.h"

__attribute__((constructor)) static void report(void) { accmon_track_alloc("inlined", (void *)16, 5); }
