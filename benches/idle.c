/* A program that does nothing. With -DLINKED it refers to a hook that it never calls. */

#include "accmon.h"

int main(int argc, char **argv) {
#ifdef LINKED
  if (argc > 1) accmon_local_memory_alloc(argv, 1);
#endif
  (void)argc, (void)argv;
}
