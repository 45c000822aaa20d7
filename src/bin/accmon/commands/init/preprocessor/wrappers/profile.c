/* What Profile.hs imports. Accelerate does not depend on the monitor's package, so it reaches the
 * runtime by weak references. Where there is none, as in Template Haskell, every call does nothing. */

#include "Rts.h"

#include <stdbool.h>
#include <stdint.h>

#define OPTIONAL __attribute__((weak))

void accmon_local_memory_alloc_by(const void *ptr, int64_t bytes, uint64_t task) OPTIONAL;
void accmon_local_memory_free(const void *ptr) OPTIONAL;
void accmon_remote_memory_alloc_nursery(const void *ptr, int64_t bytes) OPTIONAL;
void accmon_remote_memory_free_nursery(const void *ptr) OPTIONAL;
void accmon_memcpy_to_remote(int64_t bytes) OPTIONAL;
void accmon_memcpy_from_remote(int64_t bytes) OPTIONAL;
void accmon_emit_remote_gc(void) OPTIONAL;
uint64_t accmon_thread_label(uint32_t label, uint32_t site) OPTIONAL;
void accmon_gpu_expect_failures(void) OPTIONAL;
void accmon_accelerate_remote_alloc(const char *pool, const void *ptr, int64_t bytes, uint64_t task) OPTIONAL;
void accmon_accelerate_remote_free(const char *pool, const void *ptr) OPTIONAL;
void accmon_accelerate_remote_evict(const char *pool, const void *ptr, int64_t bytes) OPTIONAL;
uint32_t accmon_accelerate_line(const char *file, uint32_t line) OPTIONAL;
uint64_t accmon_accelerate_scope(uint64_t task) OPTIONAL;
uint64_t accmon_accelerate_enter(uint32_t line, uint64_t task) OPTIONAL;
uint64_t accmon_accelerate_switch(uint64_t scope, uint64_t task) OPTIONAL;
uint64_t accmon_accelerate_label_of(uint64_t scope) OPTIONAL;
uint64_t accmon_accelerate_name(const char *element, int64_t lanes, int64_t count, uint64_t task) OPTIONAL;
void accmon_accelerate_host_alloc(uint64_t key, uint64_t origin, int64_t bytes) OPTIONAL;
void accmon_accelerate_host_free(uint64_t key) OPTIONAL;
uint32_t accmon_accelerate_new_table(uint64_t task) OPTIONAL;
void accmon_accelerate_name_table(const char *name, uint64_t task) OPTIONAL;
void accmon_accelerate_drop_table(uint32_t table) OPTIONAL;
void accmon_accelerate_want(uint32_t table, uint64_t origin) OPTIONAL;
void accmon_accelerate_insert(uint32_t table, uint64_t key, uint64_t origin, int64_t bytes) OPTIONAL;
void accmon_accelerate_remove(uint32_t table, uint64_t key, bool is_eviction) OPTIONAL;
void accmon_accelerate_cached(uint32_t table, int64_t bytes) OPTIONAL;
void accmon_accelerate_sought(uint32_t table, int64_t bytes, bool is_found, uint64_t task) OPTIONAL;
void accmon_accelerate_purged(uint32_t table) OPTIONAL;
void accmon_accelerate_exhausted(uint32_t table) OPTIONAL;

void accmon_link_local_alloc(const void *ptr, int64_t bytes, const StgTSO *thread) {
  if (accmon_local_memory_alloc_by) accmon_local_memory_alloc_by(ptr, bytes, thread->id);
}

void accmon_link_local_free(const void *ptr) {
  if (accmon_local_memory_free) accmon_local_memory_free(ptr);
}

void accmon_link_nursery_alloc(const void *ptr, int64_t bytes) {
  if (accmon_remote_memory_alloc_nursery) accmon_remote_memory_alloc_nursery(ptr, bytes);
}

void accmon_link_nursery_free(const void *ptr) {
  if (accmon_remote_memory_free_nursery) accmon_remote_memory_free_nursery(ptr);
}

void accmon_link_copy_to(int64_t bytes) {
  if (accmon_memcpy_to_remote) accmon_memcpy_to_remote(bytes);
}

void accmon_link_copy_from(int64_t bytes) {
  if (accmon_memcpy_from_remote) accmon_memcpy_from_remote(bytes);
}

void accmon_link_remote_gc(void) {
  if (accmon_emit_remote_gc) accmon_emit_remote_gc();
}

uint64_t accmon_link_thread_label(uint64_t origin) {
  return accmon_thread_label ? accmon_thread_label((uint32_t)origin, origin >> 32) : 0;
}

void accmon_link_remote_alloc(const char *pool, const void *ptr, int64_t bytes, const StgTSO *thread) {
  if (accmon_accelerate_remote_alloc) accmon_accelerate_remote_alloc(pool, ptr, bytes, thread->id);
}

void accmon_link_remote_free(const char *pool, const void *ptr) {
  if (accmon_accelerate_remote_free) accmon_accelerate_remote_free(pool, ptr);
}

void accmon_link_remote_evict(const char *pool, const void *ptr, int64_t bytes) {
  if (accmon_accelerate_remote_evict) accmon_accelerate_remote_evict(pool, ptr, bytes);
}

uint32_t accmon_link_line(const char *file, uint32_t line) {
  return accmon_accelerate_line ? accmon_accelerate_line(file, line) : 0;
}

uint64_t accmon_link_scope(const StgTSO *thread) {
  return accmon_accelerate_scope ? accmon_accelerate_scope(thread->id) : 0;
}

uint64_t accmon_link_enter(uint32_t line, const StgTSO *thread) {
  return accmon_accelerate_enter ? accmon_accelerate_enter(line, thread->id) : 0;
}

uint64_t accmon_link_switch(uint64_t scope, const StgTSO *thread) {
  return accmon_accelerate_switch ? accmon_accelerate_switch(scope, thread->id) : 0;
}

uint64_t accmon_link_label_of(uint64_t scope) {
  return accmon_accelerate_label_of ? accmon_accelerate_label_of(scope) : 0;
}

/* What every array carries, in 24 bytes of GHC's heap. */
struct tag {
  uint64_t key;
  /* 0 until it is named. */
  uint64_t origin;
  enum { UNFORCED, FORCED, DEAD } payload;
};
_Static_assert(sizeof(struct tag) <= 24, "Profile.hs allocates it");

uint64_t accmon_link_new_tag(struct tag *tag) {
  static uint64_t last;
  *tag = (struct tag){.key = __atomic_add_fetch(&last, 1, __ATOMIC_RELAXED)};
  return tag->key;
}

/* The first name stays. */
void accmon_link_name(struct tag *tag, const char *element, int64_t lanes, int64_t count, const StgTSO *thread) {
  if (accmon_accelerate_name && !__atomic_load_n(&tag->origin, __ATOMIC_RELAXED))
    __sync_val_compare_and_swap(&tag->origin, 0, accmon_accelerate_name(element, lanes, count, thread->id));
}

void accmon_link_forced(struct tag *tag, int64_t bytes) {
  if (!accmon_accelerate_host_alloc) return;
  accmon_accelerate_host_alloc(tag->key, tag->origin, bytes);
  if (__atomic_exchange_n(&tag->payload, FORCED, __ATOMIC_ACQ_REL) == DEAD) accmon_accelerate_host_free(tag->key);
}

void accmon_link_died(struct tag *tag) {
  if (__atomic_exchange_n(&tag->payload, DEAD, __ATOMIC_ACQ_REL) == FORCED) accmon_accelerate_host_free(tag->key);
}

uint32_t accmon_link_new_table(const StgTSO *thread) {
  /* A table lets allocations fail before it evicts. */
  if (accmon_gpu_expect_failures) accmon_gpu_expect_failures();
  return accmon_accelerate_new_table ? accmon_accelerate_new_table(thread->id) : 0;
}

void accmon_link_name_table(const char *name, const StgTSO *thread) {
  if (accmon_accelerate_name_table) accmon_accelerate_name_table(name, thread->id);
}

void accmon_link_drop_table(uint32_t table) {
  if (accmon_accelerate_drop_table) accmon_accelerate_drop_table(table);
}

void accmon_link_want(uint32_t table, struct tag *tag, const char *element, const StgTSO *thread) {
  accmon_link_name(tag, element, 0, -1, thread);
  if (accmon_accelerate_want) accmon_accelerate_want(table, tag->origin);
}

void accmon_link_insert(uint32_t table, const struct tag *tag, int64_t bytes) {
  if (accmon_accelerate_insert) accmon_accelerate_insert(table, tag->key, tag->origin, bytes);
}

void accmon_link_remove(uint32_t table, uint64_t key, bool is_eviction) {
  if (accmon_accelerate_remove) accmon_accelerate_remove(table, key, is_eviction);
}

void accmon_link_cached(uint32_t table, int64_t bytes) {
  if (accmon_accelerate_cached) accmon_accelerate_cached(table, bytes);
}

void accmon_link_sought(uint32_t table, int64_t bytes, bool is_found, const StgTSO *thread) {
  if (accmon_accelerate_sought) accmon_accelerate_sought(table, bytes, is_found, thread->id);
}

void accmon_link_purged(uint32_t table) {
  if (accmon_accelerate_purged) accmon_accelerate_purged(table);
}

void accmon_link_exhausted(uint32_t table) {
  if (accmon_accelerate_exhausted) accmon_accelerate_exhausted(table);
}
