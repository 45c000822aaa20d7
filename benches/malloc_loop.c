/* Four threads that do little but allocate, each keeping its last thousand blocks. */
#include <pthread.h>
#include <stdlib.h>

enum { THREADS = 4, KEPT = 1000, ROUNDS = 250000 };

__attribute__((noipa)) static char *allocate(size_t bytes) {
  char *block = malloc(bytes);
  *block = 1;
  return block;
}

static void *work(void *unused) {
  char *kept[KEPT] = {0};
  for (int i = 0; i < ROUNDS; i++) {
    free(kept[i % KEPT]);
    kept[i % KEPT] = allocate(16 + i % 257);
  }
  for (int i = 0; i < KEPT; i++) free(kept[i]);
  return unused;
}

int main(void) {
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, work, NULL);
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}
