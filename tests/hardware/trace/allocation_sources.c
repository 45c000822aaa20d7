/* Prints which library made each device allocation, to explain what PyTorch's allocator did not. */
#include <cupti.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static void lend(uint8_t **buffer, size_t *size, size_t *most_records) {
  *size = 8 << 20;
  *buffer = malloc(*size);
  *most_records = 0;
}

static void take(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t valid) {
  (void)context, (void)stream, (void)size;
  CUpti_Activity *record = NULL;
  while (cuptiActivityGetNextRecord(buffer, valid, &record) == CUPTI_SUCCESS) {
    const CUpti_ActivityMemory4 *memory = (void *)record;
    if (memory->memoryOperationType == CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION &&
        memory->memoryKind == CUPTI_ACTIVITY_MEMORY_KIND_DEVICE)
      fprintf(stderr, "allocated %" PRIu64 " %s\n", memory->bytes, memory->source);
  }
  free(buffer);
}

static void finish(void) { cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED); }

int InitializeInjection(void) {
  cuptiActivityRegisterCallbacks(lend, take);
  cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMORY2);
  cuptiActivityEnableAllocationSource(1);
  atexit(finish);
  return 1;
}
