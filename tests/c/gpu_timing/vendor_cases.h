/* What only some vendors can do wrong. */

#ifndef RIG_LEVEL_ZERO
CASE(stream_capture_is_never_disturbed) {
  struct heard earlier = {0}, captured = {0}, beside = {0}, spanning = {0}, inside = {0};
  accmon_gpu_zone_t zones[2];
  open_rig();
  sim_hold(true);
  OK(launch(0, MS, HEARD_BY(&earlier)));
  OK(accmon_gpu_zone_begin(&queues[0], HEARD_BY(&spanning), &zones[0], &error));
  begin_capture(0);
  OK(accmon_gpu_zone_end(zones[0], &error));
  OK(accmon_gpu_zone_begin(&queues[0], HEARD_BY(&inside), &zones[1], &error));
  OK(launch(0, MS, HEARD_BY(&captured, .wait_ns = PATIENCE)));
  sim_hold(false);
  OK(launch(1, MS, HEARD_BY(&beside, .wait_ns = PATIENCE)));
  flush();
  end_capture(0);
  OK(accmon_gpu_zone_end(zones[1], &error));
  CHECK(!sim_is_relaxed());
  TOOK(earlier, MS);
  HAS_STATUS(beside, ACCMON_OK);
  HAS_STATUS(captured, ACCMON_ERROR_NOT_TIMED);
  HAS_STATUS(spanning, ACCMON_ERROR_NOT_TIMED);
  HAS_STATUS(inside, ACCMON_ERROR_NOT_TIMED);
  close_rig();
}

/* The grid has more work-items than HIP's extended launch can count. */
CASE(arguments_may_be_pointers_and_grids_huge) {
  struct heard heard = {0};
  struct sim_probe probe = {.ns = 3 * MS};
  void *parameters[] = {&probe.ns, &probe.started, &probe.distortion};
  open_rig();
  accmon_gpu_launch_t huge = {sizeof huge, probe_kernel, {INT32_MAX, 3, 4}, {5, 6, 7}, 8, NULL, 0, parameters};
  sim_hold(true);
  OK(accmon_gpu_launch(queues, &huge, HEARD_BY(&heard), &error));
  sim_hold(false);
  flush();
  TOOK(heard, 3 * MS);
  close_rig();
}

#define OPTIONS(...) (&(accmon_gpu_launch_options_t){.size = sizeof(accmon_gpu_launch_options_t), __VA_ARGS__})

static accmon_status_t launch_with(const accmon_gpu_launch_options_t *options, const accmon_gpu_timing_t *timing) {
  struct sim_probe probe = {.ns = MS};
  accmon_gpu_launch_t launch = {sizeof launch, probe_kernel, {2, 3, 4}, {5, 6, 7}, 8, &probe, sizeof probe, NULL};
  return accmon_gpu_launch_with(queues, &launch, options, timing, &error);
}

/* With an argument, the runtime has partial blocks. */
CASE(launches_in_work_items) {
  open_rig();
  for (int timed = 0; timed < 2; timed++) {
    struct heard whole = {0}, partial = {0};
    sim_hold(true);
    OK(launch_with(OPTIONS(.work_items = {45, 18, 28}), timed ? HEARD_BY(&whole) : NULL));
    CHECK(sim_last_width() == (*arguments ? 45 : 9));
    accmon_status_t status = launch_with(OPTIONS(.work_items = {43, 18, 28}), timed ? HEARD_BY(&partial) : NULL);
    CHECK(*arguments ? status == ACCMON_OK && sim_last_width() == 43
                     : status == ACCMON_ERROR_BAD_ARGUMENT && strstr(error.message, "whole number of blocks"));
    sim_hold(false);
    flush();
    if (timed) TOOK(whole, MS);
    if (timed) HAS_STATUS(partial, status);
  }
  CHECK(launch_with(OPTIONS(.work_items = {0, 18, 28}), NULL) == ACCMON_ERROR_VENDOR);
  OK(launch_with(NULL, NULL));
  CHECK(sim_last_width() == 2);
  close_rig();
}

static void hear_events(const accmon_gpu_result_t *result, void *start, void *stop) {
  float ms = 0;
  if (result->status == ACCMON_OK) {
    /* If the two were back in the cache, this would take one. */
    struct loan other = borrow(0);
    CHECK(other.event != start && other.event != stop);
#ifdef RIG_CUDA
    OK(cuEventElapsedTime(&ms, start, stop));
#else
    OK(hipEventElapsedTime(&ms, start, stop));
#endif
    NEAR(ms * 1e6, result->duration_ns, 100);
    OK(give_back(other));
  } else {
    CHECK(!start && !stop);
  }
  hear(result);
}

CASE(a_callback_may_have_the_events) {
  struct heard both = {0}, late = {0};
  open_rig();
  OK(accmon_gpu_set_event_pool_size(1, &error));
  for (int round = 0; round < 20; round++) {
    struct heard heard = {0};
    uint64_t before = sim_now();
    OK(launch_with(OPTIONS(.on_events = hear_events), TIMING(.user_data = &heard, .wait_ns = round % 2 * PATIENCE)));
    CHECK(round % 2 == 0 || (heard.calls && pthread_equal(heard.thread, pthread_self())));
    flush();
    HAS_STATUS(heard, ACCMON_OK);
    CHECK(heard.result.start_ns >= before && heard.result.duration_ns >= MS - 110);
  }
  CHECK(sim_events_made() <= 6);
  sim_hold(true);
  CHECK(launch_with(OPTIONS(.on_events = hear_events), TIMING(.user_data = &late, .wait_ns = MS)) ==
        ACCMON_ERROR_TIMEOUT);
  HAS_STATUS(late, ACCMON_ERROR_TIMEOUT);
  sim_hold(false);
  CHECK(launch_with(OPTIONS(.on_events = hear_events), TIMING(.callback = accmon_gpu_result_keep, .user_data = &both)));
  HAS_STATUS(both, ACCMON_ERROR_BAD_ARGUMENT);
  close_rig();
}
#endif

#ifdef RIG_HIP
CASE(counts_event_records) {
  struct heard heard = {0};
  int device;
  open_rig();
  sim_hold(true);
  OK(launch(0, MS, HEARD_BY(&heard)));
  sim_hold(false);
  flush();
  TOOK(heard, MS);
  CHECK(sim_calls("hipEventRecord") == atoi(arguments[0]));
  CHECK(hipGetDevice(&device) == 0 && device == 0);
  close_rig();
}
#endif

#ifdef RIG_CUDA
CASE(a_primary_context_reset_loses_only_what_was_pending) {
  for (int round = 0; round < 300; round++) {
    struct heard pending = {0}, zoned = {0}, fresh = {0};
    accmon_gpu_zone_t zone;
    open_rig();
    OK(accmon_gpu_set_event_pool_size(8, &error));
    OK(launch(0, US, HEARD_BY(&fresh, .wait_ns = PATIENCE)));
    HAS_STATUS(fresh, ACCMON_OK);
    struct loan loan = borrow(0);
    OK(launch(0, PATIENCE, HEARD_BY(&pending)));
    OK(accmon_gpu_zone_begin(&queues[1], HEARD_BY(&zoned), &zone, &error));
    usleep(round % 10 * 100);
    destroy_context();
    if (round % 2) open_rig();
    if (round % 3) CHECK(give_back(loan) == ACCMON_ERROR_FOREIGN_EVENT);
    CHECK(accmon_gpu_zone_end(zone, &error) == ACCMON_ERROR_CONTEXT_GONE);
    UNTIL(pending.calls);
    HAS_STATUS(pending, ACCMON_ERROR_CONTEXT_GONE);
    if (round % 5 == 0) OK(accmon_gpu_context_release(API, context, &error));
  }
}

CASE(the_context_is_gone_before_exit) {
  open_rig();
  sim_hold(true);
  for (int i = 0; i < 3; i++) OK(launch(0, MS, NULL));
  destroy_context();
}

CASE(contexts_have_their_own_events_up_to_a_cap) {
  static CUcontext contexts[257];
  void *event;
  CUcontext current;
  OK(cuInit(0));
  OK(accmon_gpu_set_event_pool_size(2, &error));
  CHECK(accmon_gpu_event_get(API, NULL, 0, &event, NULL, &error) && strstr(error.message, "no CUDA context"));
  for (int i = 0; i < 257; i++) {
    OK(cuCtxCreate(&contexts[i], NULL, 0, 0));
    if (i % 2) OK(cuCtxSetCurrent(NULL));
    accmon_status_t status = accmon_gpu_event_get(API, i % 2 ? contexts[i] : NULL, 0, &event, NULL, &error);
    CHECK(i < 256 ? status == 0 && ((struct event *)event)->context == (void *)contexts[i]
                  : status == ACCMON_ERROR_OVER_LIMIT);
    CHECK(cuCtxGetCurrent(&current) == 0 && current == (i % 2 ? NULL : contexts[i]));
  }
  OK(cuCtxDestroy(contexts[0]));
  OK(accmon_gpu_event_get(API, contexts[256], 0, &event, NULL, &error));
}
#endif

#ifdef RIG_LEVEL_ZERO
static accmon_status_t append_with(void *signal, void *wait, const accmon_gpu_timing_t *timing) {
  OK(zeKernelSetArgumentValue(kernels[0], 0, sizeof(struct sim_probe), &(struct sim_probe){.ns = MS}));
  accmon_gpu_append_t append = {sizeof append, kernels[0], {2, 3, 4}, wait != NULL, &wait, signal};
  return accmon_gpu_append(queues, &append, timing, &error);
}

CASE(the_callers_events_are_signalled_and_waited_for) {
  open_rig();
  for (int timed = 0; timed < 2; timed++) {
    struct heard heard = {0}, refused = {0};
    struct loan signal = borrow(0), wait = borrow(0);
    CHECK(append_with(NULL, wait.event, timed ? HEARD_BY(&refused) : NULL) == ACCMON_ERROR_VENDOR);
    OK(zeEventHostSignal(wait.event));
    OK(append_with(signal.event, wait.event, timed ? HEARD_BY(&heard) : NULL));
    sim_wait_idle();
    flush();
    if (timed) TOOK(heard, MS);
    OK(zeEventQueryStatus(signal.event));
    OK(give_back(signal));
    OK(give_back(wait));
  }
  close_rig();
}

CASE(a_signalled_event_is_not_reused) {
  open_rig();
  OK(accmon_gpu_set_event_pool_size(1, &error));
  struct loan loan = borrow(0);
  OK(zeEventHostSignal(loan.event));
  CHECK(append_with(loan.event, NULL, NULL) == ACCMON_ERROR_EVENT_SIGNALLED);
  OK(accmon_gpu_event_reset(loan.event, loan.lease, &error));
  OK(append_with(loan.event, NULL, NULL));
  sim_wait_idle();
  OK(give_back(loan));
  CHECK(zeEventQueryStatus(loan.event) == ZE_RESULT_NOT_READY);
  CHECK(append_with(loan.event, NULL, NULL) == ACCMON_ERROR_EVENT_RELEASED);
  OK(zeEventHostSignal(loan.event));
  struct loan next = borrow(0);
  CHECK(next.event != loan.event && zeEventQueryStatus(next.event) == ZE_RESULT_NOT_READY);
  OK(give_back(next));
  close_rig();
}

CASE(a_driver_that_counts_in_nanoseconds_is_understood) {
  struct heard heard = {0};
  open_rig();
  OK(launch(0, 10 * MS, HEARD_BY(&heard, .wait_ns = PATIENCE)));
  NEAR(heard.result.duration_ns, 10 * MS, 20 * US);
  close_rig();
}

/* The driver would accept an empty pool and say nothing of a leak, so this shows that the layer is on. */
CASE(the_validation_layer_objects) {
  ze_event_pool_handle_t pool;
  open_rig();
  ze_event_pool_desc_t wrong = {ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, NULL, ZE_EVENT_POOL_FLAG_HOST_VISIBLE, 0};
  CHECK(zeEventPoolCreate(context, &wrong, 0, NULL, &pool) != 0);
  borrow(0);
}
#endif
