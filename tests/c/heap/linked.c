/* Programs that call the hooks too. */
#include <dlfcn.h>
#include <sys/mman.h>

#include "cases.h"

static void *volatile kept;

__attribute__((noipa)) static void unreported(void) { kept = malloc(2002); }

__attribute__((noipa)) static void reported(void) {
  accmon_local_memory_alloc(kept = calloc(1, 3003), 3003);
  kept = mmap(NULL, 8192, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  accmon_local_memory_alloc(kept, 8192);
  kept = calloc(1, 4004);
  accmon_local_memory_alloc(kept, 4004);
  accmon_local_memory_free(kept);
  free(kept);
  kept = NULL;
}

__attribute__((noipa)) static void arena(void) {
  accmon_track_alloc("pieces", kept = calloc(1, 50000), 64);
  kept = NULL;
}

CASE(both) {
  unreported();
  reported();
  arena();
}

/* Prints the file that defines malloc. */
CASE(whose_malloc) {
  Dl_info place;
  CHECK(dladdr(dlsym(RTLD_DEFAULT, "malloc"), &place));
  puts(place.dli_fname);
}

__attribute__((noipa)) static void early(void) { kept = malloc(5000); }
__attribute__((noipa)) static void passing(void) { kept = malloc(900000); }
__attribute__((noipa)) static void late(void) { kept = malloc(7000); }

CASE(phases) {
  early();
  void *first = kept;
  accmon_mark("begin");
  passing();
  free(kept);
  free(first);
  late();
  accmon_remote_memory_alloc_labelled("gpu;0", AT(16), 11, "a;b\n\033[2J");
  accmon_mark("end");
  unreported();
}
