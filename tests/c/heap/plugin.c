/* Built with NAME and BYTES, so that two builds have different names at the same addresses. */
#include <stdlib.h>

static void *volatile kept;
_Thread_local int needs_a_slot;

__attribute__((constructor)) static void on_load(void) { kept = malloc(77); }

static void *volatile until_unload;

__attribute__((constructor)) static void prepare(void) { until_unload = malloc(88); }

__attribute__((destructor)) static void tidy(void) { free(until_unload); }

__attribute__((noipa)) static void NAME(void) { kept = malloc(BYTES); }

void enter(void) {
  NAME();
  kept = NULL;
}
