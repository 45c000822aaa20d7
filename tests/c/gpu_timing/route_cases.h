/* What the timer remembers between launches, a queue's context and a name's id, must never be stale. */

static void launch_on_the_same_queue(const accmon_gpu_result_t *result) {
  CHECK(result->status == ACCMON_OK);
  OK(launch(0, MS, HEARD_BY(result->user_data, .wait_ns = PATIENCE)));
}

CASE(a_callback_may_launch_on_the_queue_that_is_being_waited_for) {
  struct heard inner = {0};
  open_rig();
  OK(launch(0, MS, TIMING(.callback = launch_on_the_same_queue, .user_data = &inner, .wait_ns = PATIENCE)));
  HAS_STATUS(inner, ACCMON_OK);
  close_rig();
}

CASE(a_queue_is_timed_again_after_its_context_is_released) {
  open_rig();
  for (int round = 0; round < 3; round++) {
    struct heard heard = {0};
    OK(launch(0, MS, HEARD_BY(&heard, .wait_ns = PATIENCE)));
    HAS_STATUS(heard, ACCMON_OK);
    OK(accmon_gpu_context_release(API, context, &error));
    CHECK(sim_events_alive() == 0);
  }
  close_rig();
}

/* Two names share a buffer, and a third is too long. */
CASE(names_are_told_apart_by_their_text) {
  static char name[5000];
  open_rig();
  for (int i = 0; i < 5; i++) {
    strcpy(name, i % 2 ? "odd" : "even");
    OK(launch(0, US, TIMING(.name = name)));
  }
  memset(name, 'x', sizeof name - 1);
  for (int i = 0; i < 2; i++) OK(launch(0, US, TIMING(.name = name)));
  flush();
  close_rig();
}

#ifndef RIG_LEVEL_ZERO
/* The driver aborts at an event from another context than the stream's. */
static void time_on(void *stream) {
  struct heard heard = {0};
  queues[0].handle = stream;
  OK(launch(0, US, HEARD_BY(&heard, .wait_ns = PATIENCE)));
  HAS_STATUS(heard, ACCMON_OK);
}

/* Opens the rig, and makes one of two contexts current. */
static void enter_context(int which) {
  static void *contexts[2];
  if (!contexts[0]) {
    open_rig();
    contexts[0] = context;
#ifdef RIG_CUDA
    OK(cuCtxCreate((CUcontext *)&contexts[1], NULL, 0, 0));
#endif
  }
#ifdef RIG_CUDA
  OK(cuCtxSetCurrent(contexts[which]));
#else
  OK(hipSetDevice(which));
#endif
}

CASE(the_default_stream_follows_the_current_context) {
  for (int round = 0; round < 6; round++) {
    enter_context(round / 2 % 2);
    time_on(NULL);
  }
}

CASE(many_streams_keep_their_own_contexts) {
  void *streams[200];
  for (int i = 0; i < 200; i++) {
    enter_context(i % 2);
#ifdef RIG_CUDA
    OK(cuStreamCreate((CUstream *)&streams[i], 0));
#else
    OK(hipStreamCreate((hipStream_t *)&streams[i]));
#endif
  }
  for (int i = 0; i < 400; i++) time_on(streams[i % 200]);
}
#endif

#ifdef RIG_CUDA
/* The codes are those of a real driver. */
CASE(a_stream_that_outlives_its_context_gets_none_of_the_old_events) {
  struct heard before = {0}, gone = {0}, reborn = {0};
  open_rig();
  OK(launch(0, US, HEARD_BY(&before, .wait_ns = PATIENCE)));
  long records = sim_calls("cuEventRecord");
  destroy_context();
  CHECK(launch(0, US, HEARD_BY(&gone)) == ACCMON_ERROR_VENDOR);
  OK(cuDevicePrimaryCtxRetain((CUcontext *)&context, 0));
  CHECK(launch(0, US, HEARD_BY(&reborn)) == ACCMON_ERROR_VENDOR);
  CHECK(gone.result.vendor_code == CUDA_ERROR_CONTEXT_IS_DESTROYED &&
        reborn.result.vendor_code == CUDA_ERROR_INVALID_HANDLE);
  CHECK(sim_calls("cuEventRecord") == records);
}

CASE(a_streams_context_is_asked_for_once) {
  open_rig();
  for (int i = 0; i < 10 * QUEUES; i++) OK(launch(i % QUEUES, US, TIMING(.callback = accmon_gpu_result_keep)));
  flush();
  CHECK(sim_calls("cuStreamGetCtx") == QUEUES);
  close_rig();
}
#endif
