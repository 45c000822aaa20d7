/* Loads the shared library that it is given, uses it, and unloads it while Tracy's threads run. */
#include <dlfcn.h>
#include <stdint.h>
#include <stddef.h>

int main(int argc, char **argv) {
  for (uintptr_t round = 1; round <= 3; round++) {
    void *library = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
    if (library == NULL) return 1;
    void (*alloc)(const char *, const void *, int64_t) = dlsym(library, "accmon_remote_memory_alloc");
    alloc("gpu0", (void *)round, 10);
    if (dlclose(library) != 0) return 1;
  }
  return 0;
}
