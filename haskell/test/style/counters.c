/* Defines the seven counters, as Accelerate's monitoring.c does. */

#include <stdint.h>

int64_t __total_bytes_allocated_local = 5;
int64_t __total_bytes_allocated_remote, __total_bytes_copied_to_remote, __total_bytes_copied_from_remote,
    __total_bytes_evicted_from_remote, __num_remote_gcs, __num_evictions;

int64_t own_bytes_allocated_local(void) { return __total_bytes_allocated_local; }
