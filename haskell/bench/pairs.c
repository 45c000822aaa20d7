/* The peer: the loops of Main.hs, in C. */

#include <time.h>

#include "accmon.h"

void pairs_in_c(const char *pool, int64_t count, int64_t live) {
  for (int64_t block = live; block < live + count; block++) {
    accmon_remote_memory_alloc(pool, (void *)(block * 64), 64);
    accmon_remote_memory_free(pool, (void *)((block - live) * 64));
  }
}

void named_pairs_in_c(const char *name, int64_t count, int64_t live) {
  accmon_pool_t pool = accmon_pool(name);
  accmon_label_t label = accmon_label("weights");
  accmon_site_t site = accmon_site(__FILE__, __LINE__, __func__, NULL);
  for (int64_t block = live; block < live + count; block++) {
    accmon_pool_alloc_from(pool, (void *)(block * 64), 64, label, site, 0, 0);
    accmon_pool_free(pool, (void *)((block - live) * 64));
  }
}

int64_t thread_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1000000000LL + now.tv_nsec;
}
