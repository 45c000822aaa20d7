/* Links beside another Rust library and a Tracy client of its own, and uses all three. */

#include <stdio.h>

#include "accmon.h"

int other_answer(void);
void ___tracy_emit_plot(const char *name, double value);

int main(void) {
  accmon_local_memory_alloc((void *)1, 8000);
  ___tracy_emit_plot("the other client", other_answer());
}

#ifdef OWN_TRACY
void ___tracy_emit_plot(const char *name, double value) { printf("%s has %g\n", name, value); }
#endif
