#include <stdio.h>
#include <string.h>

static _Alignas(16) char arena[1 << 22];
static size_t used;

void *malloc(size_t bytes) {
  char *block = arena + used;
  used += (bytes + 31) / 16 * 16;
  return block;
}
void *calloc(size_t count, size_t each) { return malloc(count * each); }
void *realloc(void *old, size_t bytes) { return old ? memmove(malloc(bytes), old, bytes) : malloc(bytes); }
void free(void *block) { (void)block; }

int main(void) { puts("ran"); }
