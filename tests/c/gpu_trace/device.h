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
  /* An allocation's record is delivered, and the monitor flushes again, before the call returns. */
  bool allocates_slowly;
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
/* Waits until the monitor has read every record. Its exit gives that only a few seconds. */
void device_wait_until_read(void);
void device_copy(enum copy kind, uint64_t bytes);

/* A graph of `kernels` kernels, a copy, a peer copy and a fill. Every graph has the same handle. */
void device_make_graph(uint32_t id, const char *name, int kernels);
void device_launch_graph(int flushes);
void device_destroy_graph(void);
/* A launch after which the driver keeps that much for allocation nodes, or has failed to. */
void device_launch_allocating_graph(uint64_t bytes, bool succeeds);
void device_trim_graph_memory(uint64_t bytes);
/* As when another allocation needs it: no call says so. */
void device_reclaim_graph_memory(void);

/* Its code has `bytes` of variables in each of three sections, of which `managed` are. */
void device_load_module(uint32_t id, uint64_t bytes, uint64_t managed);
void device_unload_module(uint32_t id);

void device_alloc(enum memory kind, uint64_t address, uint64_t bytes);
/* Only a record tells of it. */
void device_alloc_without_a_call(enum memory kind, uint64_t address, uint64_t bytes);
/* Rows are padded to 512 bytes. */
void device_alloc_pitched(uint64_t address, uint64_t width, uint64_t height);
/* A cube of floats. */
void device_alloc_volume(uint64_t address, uint64_t side, bool is_sparse);
/* A square of bytes. */
void device_alloc_mipmap(uint64_t address, uint64_t side, unsigned levels);
void device_fail_to_alloc(uint64_t bytes, bool for_want_of_memory);
void device_free(uint64_t address);
void device_fail_to_free(uint64_t address);
void device_record_free(uint64_t address, uint64_t bytes);
void device_pool_free(uint64_t pool, uint64_t size, uint64_t used_before, uint64_t bytes);
void device_pool_alloc(uint64_t pool, uint64_t size, uint64_t used, bool imported);
/* As when a stream is synchronised: no call says so. */
void device_pool_trim(uint64_t pool, uint64_t size, uint64_t used);
void device_pool_destroy(uint64_t pool);

void device_mem_create(uint64_t handle, uint64_t bytes, bool on_device, bool succeeds);
void device_mem_map(uint64_t handle, uint64_t address, uint64_t bytes);
void device_mem_retain(uint64_t handle, uint64_t address);
void device_mem_unmap(uint64_t address, uint64_t bytes);
void device_mem_release(uint64_t handle);

/* Faults. */
void cupti_hold_by_another(bool held);
bool cupti_watches_launches(void);
void cupti_give_up(const char *message);
void cupti_hang_in_flush(void);

#endif
