/* Defines the seven counters, as Accelerate's monitoring.c does, and moves them both ways. */

#include "accmon.h"

#include <stdio.h>

int64_t __total_bytes_allocated_local = 5;
int64_t __total_bytes_allocated_remote;
int64_t __total_bytes_copied_to_remote;
int64_t __total_bytes_copied_from_remote;
int64_t __total_bytes_evicted_from_remote;
int64_t __num_remote_gcs;
int64_t __num_evictions;

int main(int count, char **arguments) {
  accmon_local_memory_alloc(&count, 1000);
  __num_evictions += 2;
  accmon_remote_memory_evict("gpu", arguments, 30);
  printf("%d %d\n", (int)__total_bytes_allocated_local, (int)__num_evictions);
  if (count > 1) {
    accmon_finish();
    accmon_finish();
  }
  return 0;
}
