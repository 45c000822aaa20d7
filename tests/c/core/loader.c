/* Loads and unloads the shared library at argv[1]. With -DLINKED it has a static copy as well. */

#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>

#ifdef LINKED
#include "accmon.h"
#endif

static void (*alloc)(const void *, int64_t);

static void *allocate(void *address) {
  alloc(address, 1);
  return NULL;
}

int main(int argc, char **argv) {
#ifdef LINKED
  accmon_local_memory_alloc(0, 1000);
#endif
  for (uintptr_t round = 0; round < 50; round++) {
    void *library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    if (!library) return puts(dlerror()), 1;
    alloc = (void (*)(const void *, int64_t))dlsym(library, "accmon_local_memory_alloc");
    pthread_t thread;
    if (argc > 2) pthread_create(&thread, NULL, allocate, (void *)round);
    dlclose(library);
    if (argc > 2) pthread_join(thread, NULL);
  }
}
