#include <sched.h>
#include <stdlib.h>

/* Each uses the block afterwards, since a tail call leaves no frame. */
static void *touched(char *block) {
  *(volatile char *)block = 0;
  return block;
}

void *plain_malloc(size_t bytes) { return touched(malloc(bytes)); }

/* Now and then gives a collection the chance to start. */
void *patient_malloc(size_t bytes) {
  static _Thread_local unsigned calls;
  if (++calls % 16 == 0) sched_yield();
  return touched(malloc(bytes));
}

void *malloc_after(void (*first)(void), size_t bytes) {
  first();
  return touched(malloc(bytes));
}
