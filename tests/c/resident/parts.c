/* Each case makes 64 MiB resident in one way. */

#include <pthread.h>
#include <sys/mman.h>

#include "cases.h"

#define BYTES (64 * MIB)
#define BLOCK 4096
#define BLOCKS (BYTES / BLOCK)

static void *volatile blocks[BLOCKS];

static void *touched(void *memory, size_t bytes) {
  CHECK(memory && memory != MAP_FAILED && accmon_version());
  return memset(memory, 1, bytes);
}

static void *fill(void *unused) {
  for (int i = 0; i < BLOCKS; i++) blocks[i] = touched(malloc(BLOCK), BLOCK);
  return unused;
}

CASE(small_blocks) { fill(NULL); }

CASE(large_block) { blocks[0] = touched(malloc(BYTES), BYTES); }

CASE(another_arena) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, fill, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

/* The last block keeps the heap from shrinking. */
CASE(holes) {
  fill(NULL);
  for (int i = 0; i < BLOCKS - 1; i++) free(blocks[i]);
}

CASE(file) {
  int file = memfd_create("data", 0);
  CHECK(ftruncate(file, BYTES) == 0);
  touched(mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0), BYTES);
}

CASE(mapping) { touched(mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), BYTES); }

CASE(untouched) { blocks[0] = touched(malloc(16 * BYTES), BYTES); }

/* Gone by the end, so only a sample in between can show it. */
CASE(passing) {
  blocks[0] = touched(malloc(BYTES), BYTES);
  accmon_resident_sample();
  pause_at("full");
  free(blocks[0]);
}
