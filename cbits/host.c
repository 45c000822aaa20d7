/* Weak references into the host program, which stable Rust cannot express. */

#include <stdint.h>

#define WEAK __attribute__((weak))
#define HIDDEN __attribute__((visibility("hidden")))

extern uint32_t __cmd_line_flags WEAK;
extern double clock_gettime_elapsed_seconds(void) WEAK;
extern void dump_gc_stats(void) WEAK;
extern const char accmon_ignores_settings WEAK;
extern const char defaultRtsConfig[] WEAK;
extern void mallinfo2(void) WEAK;

HIDDEN const void *host_accelerate_flags(void) { return &__cmd_line_flags; }

HIDDEN const void *host_accelerate_clock(void) { return (const void *)clock_gettime_elapsed_seconds; }

HIDDEN const void *host_accelerate_exit_lines(void) { return (const void *)dump_gc_stats; }

HIDDEN int host_ignores_settings(void) { return &accmon_ignores_settings != 0; }

HIDDEN const void *host_ghc_default_config(void) { return defaultRtsConfig; }

HIDDEN const void *host_mallinfo2(void) { return (const void *)mallinfo2; }
