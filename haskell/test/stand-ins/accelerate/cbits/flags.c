/* As if the program had been given -ddump-gc-stats, when this variable is set. */

#include <stdint.h>
#include <stdlib.h>

uint32_t __cmd_line_flags;

__attribute__((constructor)) static void read_flags(void) { __cmd_line_flags = getenv("DUMP_GC_STATS") ? 1 << 19 : 0; }

int stand_in_has_flags(void) { return __cmd_line_flags != 0; }
