#include <accmon.h>

int main(void) { accmon_remote_memory_alloc_labelled("gpu0", (void *)1, 8000, "weights"); }
