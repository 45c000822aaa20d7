/* Weak references into the host program, which stable Rust cannot express. */

#include <stdint.h>

#define WEAK __attribute__((weak))
#define HIDDEN __attribute__((visibility("hidden")))

extern uint32_t __cmd_line_flags WEAK;
extern double clock_gettime_elapsed_seconds(void) WEAK;
extern const char accmon_ignores_settings WEAK;

HIDDEN const void *host_accelerate_flags(void) { return &__cmd_line_flags; }

HIDDEN const void *host_accelerate_clock(void) { return (const void *)clock_gettime_elapsed_seconds; }

HIDDEN int host_ignores_settings(void) { return &accmon_ignores_settings != 0; }
