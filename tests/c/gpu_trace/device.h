/* A stand-in for a CUDA device, which the test CUPTI traces. */
#ifndef DEVICE_H
#define DEVICE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What later calls apply to. Each `thread` has its own record buffers, as in CUPTI. */
extern struct place {
  uint32_t device, context, stream, thread;
  /* Added to the correlation id at each call. */
  uint32_t call_step;
} place;

enum { FOR_EVER = -1, POOLED_ADDRESS = 0x40008 };
enum copy { TO_DEVICE, TO_HOST, WITHIN_DEVICE, BETWEEN_DEVICES, FILL };
enum memory { DEVICE, ARRAY, MANAGED, STATIC, PINNED };

/* As cuInit, with its injection, and then makes a context. */
void device_start(void);
void device_destroy_context(void);

/* The kernel's record shows `duration` at once, or after `flushes` more flushes. */
void device_launch(const char *name, int64_t duration, int flushes);
void device_finish_all(void);
void device_copy(enum copy kind, uint64_t bytes);

/* A graph of `kernels` kernels, a copy, a peer copy and a fill. Every graph has the same handle. */
void device_make_graph(uint32_t id, const char *name, int kernels);
void device_launch_graph(int flushes);
void device_destroy_graph(void);

void device_alloc(enum memory kind, uint64_t address, uint64_t bytes);
void device_free(uint64_t address);
void device_fail_to_free(uint64_t address);
void device_record_free(uint64_t address, uint64_t bytes);
void device_pool_free(uint64_t pool, uint64_t size, uint64_t used_before, uint64_t bytes);
void device_pool_alloc(uint64_t pool, uint64_t size, uint64_t used, bool imported);
void device_pool_trim(uint64_t pool, uint64_t size, uint64_t used);
void device_pool_destroy(uint64_t pool);

void device_mem_create(uint64_t handle, uint64_t bytes, bool on_device, bool succeeds);
void device_mem_map(uint64_t handle, uint64_t address, uint64_t bytes);
void device_mem_retain(uint64_t handle, uint64_t address);
void device_mem_unmap(uint64_t address, uint64_t bytes);
void device_mem_release(uint64_t handle);

/* Faults. */
void cupti_hold_by_another(bool held);
void cupti_give_up(const char *message);
void cupti_hang_in_flush(void);

#endif
