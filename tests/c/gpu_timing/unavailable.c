/* Calls with no working GPU behind them. The arguments are the API and the status expected. */
#include "cases.h"

CASE(every_call_fails_cleanly) {
  accmon_gpu_api_t api = atoi(arguments[0]);
  accmon_status_t expected = atoi(arguments[1]);
  accmon_error_t error = {.size = sizeof error};
  static char handle[256];
  accmon_gpu_queue_t queue = {sizeof queue, api, api == ACCMON_GPU_LEVEL_ZERO ? handle : NULL, handle, handle};
  accmon_gpu_zone_t zone = 1;
  void *event;
  if (api == ACCMON_GPU_LEVEL_ZERO) {
    accmon_gpu_append_t append = {.size = sizeof append, .kernel = handle};
    CHECK(accmon_gpu_append(&queue, &append, NULL, &error) == expected);
  } else {
    accmon_gpu_launch_t launch = {.size = sizeof launch, .function = handle, .grid = {1, 1, 1}, .block = {1, 1, 1}};
    CHECK(accmon_gpu_launch(&queue, &launch, NULL, &error) == expected);
  }
  CHECK(accmon_gpu_zone_begin(&queue, NULL, &zone, &error) == expected && zone == 0);
  CHECK(accmon_gpu_zone_end(zone, &error) == ACCMON_OK && accmon_gpu_flush(1, &error) == ACCMON_OK);
  CHECK(accmon_gpu_event_get(api, NULL, 0, &event, NULL, &error) == expected);
  puts(error.message);
}
