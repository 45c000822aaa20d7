/* Hooks that take a ThreadId#, so that each is one unsafe call from Haskell. */

#include "Rts.h"
#include "accmon.h"

/* GHC numbers its threads from 1, so no task is 0. */
static inline uint64_t task_of(const StgTSO *thread) { return thread->id; }

uint64_t accmon_hs_task(const StgTSO *thread) { return task_of(thread); }

void accmon_hs_local_alloc(const void *ptr, int64_t bytes, const StgTSO *thread) {
  accmon_local_memory_alloc_by(ptr, bytes, task_of(thread));
}

void accmon_hs_remote_alloc(const char *pool, const void *ptr, int64_t bytes, const StgTSO *thread) {
  accmon_remote_memory_alloc_by(pool, ptr, bytes, task_of(thread));
}

void accmon_hs_pool_alloc(accmon_pool_t pool, const void *ptr, int64_t bytes, accmon_label_t label, accmon_site_t site,
                          uint64_t key, const StgTSO *thread) {
  accmon_pool_alloc_from(pool, ptr, bytes, label, site, key, task_of(thread));
}

/* A ForeignPtr's finalizer, whose environment is the pool's handle. */
void accmon_hs_finalize(void *pool, void *ptr) { accmon_pool_free((accmon_pool_t)(uintptr_t)pool, ptr); }
