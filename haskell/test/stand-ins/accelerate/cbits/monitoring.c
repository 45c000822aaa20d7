#include <stdint.h>

int64_t __total_bytes_allocated_local, __total_bytes_allocated_remote, __total_bytes_copied_to_remote,
    __total_bytes_copied_from_remote, __total_bytes_evicted_from_remote, __num_remote_gcs, __num_evictions;
