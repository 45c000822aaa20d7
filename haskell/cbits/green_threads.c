/* Hooks that take a ThreadId#, so that each is one unsafe call from Haskell. */

#include "Rts.h"
#include "accmon.h"

#include <stdlib.h>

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

/* Shared by a block's Haskell finalizer and by a C finalizer, which run in either order. Once the
 * first has run the address may be another block's, so the second only frees this. */
struct notice {
  accmon_pool_t pool;
  const void *ptr;
  bool is_used;
};

/* Null unless something is listening. */
struct notice *accmon_hs_notice_new(accmon_pool_t pool, const void *ptr) {
  struct notice *notice = accmon_timeline_is_on() ? malloc(sizeof *notice) : NULL;
  if (notice) *notice = (struct notice){pool, ptr, false};
  return notice;
}

static bool is_first_use(struct notice *notice) {
  bool was_used = __atomic_exchange_n(&notice->is_used, true, __ATOMIC_ACQ_REL);
  if (was_used) free(notice);
  return !was_used;
}

void accmon_hs_notice_cancel(struct notice *notice) {
  if (notice) is_first_use(notice);
}

void accmon_hs_notice_send(struct notice *notice) {
  accmon_pool_t pool = notice->pool;
  const void *ptr = notice->ptr;
  if (is_first_use(notice)) accmon_pool_unreachable(pool, ptr);
}
