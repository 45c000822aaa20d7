/* A library whose constructor allocates by more ways than there is room for stacks, as libtorch's do. */
#include <stdlib.h>

static void *volatile kept;

__attribute__((noipa)) static void branch(int depth) {
  if (depth == 0) {
    free(kept = malloc(1));
    return;
  }
  branch(depth - 1);
  branch(depth - 1);
  kept = NULL;
}

__attribute__((constructor)) static void on_load(void) { branch(16); }
