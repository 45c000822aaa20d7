/* The least that a CUPTI client can do: count kernel records. Tracing's cost is compared with it. */
#include <cupti.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

static atomic_long kernels;

static void lend(uint8_t **buffer, size_t *size, size_t *most_records) {
  *size = 8 << 20;
  *buffer = malloc(*size);
  *most_records = 0;
}

static void take(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t valid) {
  (void)context, (void)stream, (void)size;
  CUpti_Activity *record = NULL;
  while (cuptiActivityGetNextRecord(buffer, valid, &record) == CUPTI_SUCCESS) kernels++;
  free(buffer);
}

static void finish(void) {
  cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  fprintf(stderr, "minimal client: %ld kernels\n", (long)kernels);
}

int InitializeInjection(void) {
  cuptiActivityRegisterCallbacks(lend, take);
  cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
  atexit(finish);
  return 1;
}
