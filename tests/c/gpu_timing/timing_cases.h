/* Timed launches and zones. */

#include <poll.h>
#include <sys/wait.h>

CASE(unwatched_work_makes_no_events) {
  accmon_gpu_zone_t zone = 1;
  open_rig();
  long calls = sim_calls(NULL);
  OK(accmon_gpu_zone_begin(&queues[0], NULL, &zone, &error));
  OK(launch(0, US, TIMING(.name = "unseen", .wait_ns = PATIENCE)));
  OK(launch(0, US, NULL));
  OK(accmon_gpu_zone_end(zone, &error));
  CHECK(zone == 0 && sim_calls(NULL) == calls + 2);
  flush();
  close_rig();
  CHECK(sim_kernels_run() == 2 && sim_events_made() == 0);
}

CASE(overlapping_kernels_get_true_times_off_the_launching_thread) {
  enum { COUNT = 6 };
  struct heard heard[COUNT] = {0};
  uint64_t started[COUNT];
  open_rig();
  uint64_t before = sim_now();
  sim_hold(true);
  for (int i = 0; i < COUNT; i++) {
    struct sim_probe probe = {(i % 2 ? 3 : 2) * MS, &started[i], SIM_SPACED};
    OK(launch_blocks(i % 2, 2, probe, HEARD_BY(&heard[i], .name = i % 2 ? "<odd>" : "even")));
  }
  CHECK(accmon_gpu_flush(5 * MS, &error) == ACCMON_ERROR_TIMEOUT && heard[0].calls == 0);
  /* The work waits in its queue, so the time of its launch says little about its start. */
  usleep(200 * 1000);
  long queries = sim_calls(QUERY);
  UNTIL(sim_calls(QUERY) >= queries + 3 * COUNT);
  sim_hold(false);
  flush();
  for (int i = 0; i < COUNT; i++) {
    TOOK(heard[i], (i % 2 ? 3 : 2) * MS);
    CHECK(!pthread_equal(heard[i].thread, pthread_self()) && heard[i].result.weight == 1);
    CHECK(before + 190 * MS < heard[i].result.start_ns && heard[i].result.start_ns <= started[i] + 60 * US);
  }
  close_rig();
}

/* Whichever launch the device was quickest to start places all the others. */
CASE(starts_are_on_the_hosts_clock) {
  enum { COUNT = 200 };
  static struct heard heard[COUNT];
  static uint64_t started[COUNT];
  uint64_t least_delay = UINT64_MAX, first = sim_now();
  open_rig();
  for (int i = 0; i < COUNT; i++) {
    uint64_t submitted = sim_now();
    sim_hold(true);
    OK(launch_blocks(0, 2, (struct sim_probe){.ns = 20 * US, .started = &started[i]}, HEARD_BY(&heard[i])));
    usleep(i % 10 == 9 ? 3000 : 0);
    sim_hold(false);
    UNTIL(heard[i].calls);
    TOOK(heard[i], 20 * US);
    if (started[i] - submitted < least_delay) least_delay = started[i] - submitted;
    uint64_t allowance = 60 * US + (sim_now() - first) / 5000;
    CHECK(heard[i].result.start_ns >= submitted);
    CHECK(heard[i].result.start_ns <= started[i] + 60 * US);
    CHECK(heard[i].result.start_ns + least_delay + allowance >= started[i]);
  }
  close_rig();
}

/* The argument is the queries for each launch. The first anchor needs none for its own start. */
CASE(counts_queries_of_finished_work) {
  enum { COUNT = 500 };
  open_rig();
  for (int i = 0; i < COUNT; i++) OK(launch(0, US, NULL));
  flush();
  CHECK(sim_intervals_given() == COUNT + (atoi(arguments[0]) - 1) * (COUNT - 1));
  close_rig();
}

/* They are collected in a few batches, so only the device's own clock can tell their starts apart. */
CASE(queued_kernels_keep_their_distances) {
  enum { COUNT = 600 };
  static struct heard heard[COUNT];
  static uint64_t started[COUNT];
  open_rig();
  sim_hold(true);
  for (int i = 0; i < COUNT; i++) {
    struct sim_probe probe = {(10 + i % 7) * US, &started[i], SIM_SPACED};
    OK(launch_blocks(0, 2, probe, HEARD_BY(&heard[i])));
  }

  sim_hold(false);
  flush();
  int exact = 0;
  for (int i = 1; i < COUNT; i++) {
    TOOK(heard[i], (10 + i % 7) * US);
    int64_t distance = heard[i].result.start_ns - heard[i - 1].result.start_ns;
    exact += llabs(distance - (int64_t)(started[i] - started[i - 1])) < 500;
  }
  /* A later batch may correct where the host's clock stands. */
  CHECK(exact > COUNT - 20);
  close_rig();
}

CASE(leaks_an_event) {
  open_rig();
  borrow(0);
}

CASE(a_slow_stream_does_not_hold_up_another) {
  struct heard slow = {0}, quick = {0};
  open_rig();
  OK(launch(0, 10 * PATIENCE, HEARD_BY(&slow)));
  OK(launch(1, US, HEARD_BY(&quick)));
  UNTIL(quick.calls);
  CHECK(slow.calls == 0);
  OK(accmon_gpu_context_forget(API, context, &error));
}

CASE(zones_nest_and_end_once) {
  struct heard outer = {0}, inner = {0};
  accmon_gpu_zone_t zones[2];
  open_rig();
  sim_hold(true);
  OK(launch(0, 7 * MS, NULL));
  OK(accmon_gpu_zone_begin(&queues[0], HEARD_BY(&outer, .name = "outer"), &zones[0], &error));
  OK(launch(0, MS, NULL));
  OK(accmon_gpu_zone_begin(&queues[0], HEARD_BY(&inner, .name = "inner"), &zones[1], &error));
  OK(launch(0, 2 * MS, NULL));
  OK(accmon_gpu_zone_end(zones[1], &error));
  OK(accmon_gpu_zone_end(zones[0], &error));
  CHECK(accmon_gpu_zone_end(zones[0], &error) == ACCMON_ERROR_BAD_ARGUMENT);
  sim_hold(false);
  flush();
  TOOK(outer, 3 * MS);
  TOOK(inner, 2 * MS);
  close_rig();
}

static void *end_zone(void *zone) {
  OK(accmon_gpu_zone_end(*(accmon_gpu_zone_t *)zone, &error));
  return NULL;
}

CASE(a_zone_may_end_on_a_thread_with_no_context) {
  struct heard heard = {0};
  accmon_gpu_zone_t zone;
  pthread_t other;
  open_rig();
#ifndef RIG_LEVEL_ZERO
  queues[0].handle = NULL;
#endif
#ifdef RIG_HIP
  OK(hipSetDevice(1));
#endif
  sim_hold(true);
  OK(accmon_gpu_zone_begin(&queues[0], HEARD_BY(&heard), &zone, &error));
  OK(launch(0, MS, NULL));
  OK(pthread_create(&other, NULL, end_zone, &zone));
  OK(pthread_join(other, NULL));
  sim_hold(false);
  flush();
  TOOK(heard, MS);
  close_rig();
}

CASE(a_failed_launch_returns_the_vendors_error_and_its_events) {
  open_rig();
  OK(accmon_gpu_set_event_pool_size(EVENTS_A_LAUNCH + REFERENCES, &error));
  for (int i = 0; i < 20; i++) {
    struct heard heard = {0};
    CHECK(launch_blocks(0, 0, (struct sim_probe){0}, HEARD_BY(&heard)) == ACCMON_ERROR_VENDOR);
    CHECK(error.vendor_code == REFUSED && strstr(error.message, "LaunchKernel"));
    HAS_STATUS(heard, ACCMON_ERROR_VENDOR);
    CHECK(heard.result.vendor_code == REFUSED);
  }
  CHECK(sim_events_made() <= 2 * (EVENTS_A_LAUNCH + REFERENCES));
  CHECK(launch_blocks(0, 0, (struct sim_probe){0}, NULL) == ACCMON_ERROR_VENDOR);
  close_rig();
}

static struct heard nested;

static void use_everything(const accmon_gpu_result_t *result) {
  OK(give_back(borrow(0)));
  OK(launch(1, US, HEARD_BY(&nested, .wait_ns = PATIENCE)));
  accmon_local_memory_alloc(&nested, 1);
  accmon_local_memory_free(&nested);
  OK(accmon_gpu_context_release(API, context, &error));
  hear(result);
}

CASE(callbacks_run_under_no_lock) {
  open_rig();
  for (int waits = 0; waits < 2; waits++) {
    struct heard heard = {0};
    nested.calls = 0;
    OK(launch(0, MS, TIMING(.callback = use_everything, .user_data = &heard, .wait_ns = waits * PATIENCE)));
    CHECK(!waits || (heard.calls == 1 && pthread_equal(heard.thread, pthread_self())));
    flush();
    HAS_STATUS(heard, ACCMON_OK);
    HAS_STATUS(nested, ACCMON_OK);
    CHECK(heard.result.duration_ns >= MS - 110);
  }
  close_rig();
}

CASE(a_wait_that_times_out_still_reaches_the_views) {
  struct heard heard = {0};
  open_rig();
  sim_hold(true);
  uint64_t began = sim_now();
  CHECK(launch(0, MS, HEARD_BY(&heard, .name = "late", .wait_ns = 20 * MS)) == ACCMON_ERROR_TIMEOUT);
  CHECK(sim_now() - began >= 20 * MS && !sim_is_relaxed());
#ifdef RIG_HIP
  OK(hipGetLastError());
#endif
  HAS_STATUS(heard, ACCMON_ERROR_TIMEOUT);
  sim_hold(false);
  flush();
  close_rig();
}

CASE(one_in_n) {
  static struct heard heard[640];
  int timed = 0;
  open_rig();
  sim_hold(true);
  for (int i = 0; i < 640; i++)
    OK(launch(0, 10 * US, HEARD_BY(&heard[i], .name = "sampled", .one_in = atoi(arguments[0]))));
  sim_hold(false);
  flush();
  for (int i = 0; i < 640; i++) {
    bool was_timed = heard[i].result.weight == 64;
    HAS_STATUS(heard[i], was_timed ? ACCMON_OK : ACCMON_ERROR_NOT_TIMED);
    timed += was_timed;
  }
  close_rig();
  CHECK(timed == 10 && sim_kernels_run() == 640);
}

CASE(impossible_intervals_are_marked_and_wrapped_ones_corrected) {
  enum sim_distortion distortions[] = {SIM_WRAPPED, SIM_ZERO, SIM_BACKWARDS, SIM_HUGE, SIM_TRUE};
  struct heard heard[5] = {0};
  open_rig();
  sim_hold(true);
  for (int i = 0; i < 5; i++)
    OK(launch_blocks(0, 2, (struct sim_probe){MS, NULL, distortions[i]}, HEARD_BY(&heard[i], .name = "k")));
  sim_hold(false);
  flush();
  for (int i = 1; i < 4; i++) HAS_STATUS(heard[i], ACCMON_ERROR_INVALID_INTERVAL);
  TOOK(heard[4], MS);
#ifdef RIG_LEVEL_ZERO
  TOOK(heard[0], MS);
#endif
  close_rig();
}

static atomic_long results;

static void count_result(const accmon_gpu_result_t *result) {
  CHECK(result->status == ACCMON_OK && result->duration_ns + 110 >= (uintptr_t)result->user_data);
  results++;
}

static void *launch_many(void *argument) {
  int queue = (intptr_t)argument;
  for (int i = 0; i < 2000; i++) {
    uint64_t ns = (1 + queue) * US;
    OK(launch(
        queue, ns,
        TIMING(.name = "many", .callback = count_result, .user_data = (void *)ns, .wait_ns = i % 100 ? 0 : PATIENCE)));
    if (i % 100 == 0) flush();
    if (i % 10 == 0) OK(give_back(borrow(0)));
  }
  return NULL;
}

CASE(threads_share_a_few_events) {
  pthread_t threads[QUEUES];
  open_rig();
  for (intptr_t i = 0; i < QUEUES; i++) OK(pthread_create(&threads[i], NULL, launch_many, (void *)i));
  for (int i = 0; i < QUEUES; i++) OK(pthread_join(threads[i], NULL));
  flush();
  CHECK(results == QUEUES * 2000 && sim_events_made() <= 2048);
  close_rig();
}

CASE(the_parked_harvester_wakes_for_new_work) {
  open_rig();
  for (int round = 0; round < 2; round++) {
    struct heard heard = {0};
    OK(launch(0, US, HEARD_BY(&heard)));
    UNTIL(heard.calls);
    if (round == 0) usleep(400 * 1000);
  }
  close_rig();
}

CASE(kept_results_are_bounded) {
  accmon_gpu_result_t result = {.size = sizeof result};
  int kept = 0;
  for (int i = 0; i < 131072 + 5; i++) accmon_gpu_result_keep(&result);
  while (accmon_gpu_result_take(&result)) kept++;
  CHECK(kept == 131072);
}

CASE(results_can_be_kept_for_later) {
  accmon_gpu_result_t result = {.size = sizeof result};
  struct pollfd kept = {accmon_gpu_result_descriptor(), POLLIN, 0};
  open_rig();
  CHECK(poll(&kept, 1, 0) == 0 && !accmon_gpu_result_take(&result));
  for (intptr_t i = 1; i <= 3; i++)
    OK(launch(0, MS, TIMING(.callback = accmon_gpu_result_keep, .user_data = (void *)i)));
  flush();
  CHECK(!accmon_gpu_result_take(NULL));
  for (intptr_t i = 1; i <= 3; i++) {
    CHECK(poll(&kept, 1, 0) == 1 && accmon_gpu_result_take(&result));
    CHECK(result.user_data == (void *)i && result.status == ACCMON_OK && result.duration_ns >= MS - 110);
  }
  CHECK(poll(&kept, 1, 0) == 0 && !accmon_gpu_result_take(&result));
  close_rig();
}

static void must_not_run(const accmon_gpu_result_t *result) { CHECK(!result); }

/* The driver shuts down in an exit handler, and aborts at any later call. */
CASE(exit_with_work_finished_running_and_open) {
  accmon_gpu_zone_t zone;
  open_rig();
  OK(launch(0, 10 * PATIENCE, TIMING(.name = "endless", .callback = must_not_run)));
  OK(accmon_gpu_zone_begin(&queues[1], NULL, &zone, &error));
  OK(launch(2, US, TIMING(.name = "done")));
  UNTIL(sim_kernels_run() == 2);
}

static void exit_now(const accmon_gpu_result_t *result) { exit(result->status); }

CASE(exit_from_a_callback) {
  open_rig();
  OK(launch(0, MS, TIMING(.name = "done", .callback = exit_now)));
  pause();
}

static void block_for_ever(const accmon_gpu_result_t *result) {
  hear(result);
  pause();
}

CASE(exit_while_a_callback_hangs) {
  static struct heard heard;
  open_rig();
  OK(launch(0, MS, TIMING(.name = "done", .callback = block_for_ever, .user_data = &heard)));
  UNTIL(heard.calls);
}

CASE(a_forked_child_leaves_the_gpu_alone) {
  struct heard heard = {0};
  accmon_gpu_zone_t zone;
  int status;
  open_rig();
  sim_hold(true);
  OK(launch(0, MS, HEARD_BY(&heard)));
  pid_t child = fork();
  if (child == 0) {
    CHECK(try_to_borrow() == ACCMON_ERROR_UNAVAILABLE && strstr(error.message, "fork"));
    CHECK(accmon_gpu_zone_begin(&queues[0], HEARD_BY(&heard), &zone, &error) == ACCMON_ERROR_UNAVAILABLE);
    CHECK(accmon_gpu_flush(PATIENCE, &error) == ACCMON_ERROR_UNAVAILABLE);
    exit(0);
  }
  CHECK(waitpid(child, &status, 0) == child && status == 0);
  sim_hold(false);
  flush();
  TOOK(heard, MS);
  close_rig();
}

CASE(a_child_forked_before_any_gpu_work_can_time_its_own) {
  struct heard heard = {0};
  int status;
  OK(accmon_gpu_set_event_pool_size(4, &error));
  flush();
  pid_t child = fork();
  if (child > 0) {
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    return;
  }
  open_rig();
  OK(launch(0, US, HEARD_BY(&heard)));
  flush();
  HAS_STATUS(heard, ACCMON_OK);
  CHECK(sim_events_made() == 4);
  close_rig();
}

CASE(fields_past_a_structs_size_are_not_read) {
  struct heard heard = {0};
  accmon_gpu_timing_t older = *HEARD_BY(&heard, .wait_ns = 1, .one_in = 7);
  older.size = offsetof(accmon_gpu_timing_t, wait_ns);
  open_rig();
  sim_hold(true);
  OK(launch(0, MS, &older));
  sim_hold(false);
  flush();
  TOOK(heard, MS);
  CHECK(heard.result.weight == 1);
  close_rig();
}

CASE(bad_arguments_are_named_and_the_callback_hears) {
  struct heard heard[6] = {0};
  accmon_gpu_zone_t zone = 1;
  accmon_gpu_queue_t unknown = {.size = sizeof unknown, .api = 9};
  accmon_gpu_launch_t no_bytes = {.size = sizeof no_bytes, .function = &zone, .argument_bytes = 8};
  open_rig();
  long calls = sim_calls(NULL);
  CHECK(accmon_gpu_launch(NULL, NULL, HEARD_BY(&heard[0]), &error) && strstr(error.message, "queue is null"));
  CHECK(accmon_gpu_launch(queues, NULL, HEARD_BY(&heard[1]), &error) && strstr(error.message, "`function`"));
  CHECK(accmon_gpu_launch(queues, &no_bytes, HEARD_BY(&heard[2]), &error) && strstr(error.message, "`arguments`"));
  CHECK(accmon_gpu_append(queues, NULL, HEARD_BY(&heard[3]), NULL));
  CHECK(accmon_gpu_zone_begin(&unknown, HEARD_BY(&heard[4]), &zone, &error) && zone == 0);
  CHECK(accmon_gpu_zone_begin(queues, HEARD_BY(&heard[5]), NULL, &error) && strstr(error.message, "`zone`"));
  for (int i = 0; i < 6; i++) HAS_STATUS(heard[i], ACCMON_ERROR_BAD_ARGUMENT);
  CHECK(accmon_gpu_event_get(API, context, 0, NULL, NULL, &error) == ACCMON_ERROR_BAD_ARGUMENT);
  CHECK(accmon_gpu_context_release(0, context, &error) == ACCMON_ERROR_BAD_ARGUMENT);
  CHECK(sim_calls(NULL) == calls);
  close_rig();
}

/* Prints how many results were good, so that the test can balance the views against them. */
static void work_whatever_fails(void) {
  struct heard heard[4] = {0};
  accmon_gpu_zone_t zone;
  void *event;
  int launched = 0, good = 0, refused = 0;
  OK(accmon_gpu_set_event_pool_size(3, &error));
  accmon_gpu_zone_begin(&queues[0], HEARD_BY(&heard[3]), &zone, &error);
  for (int i = 0; i < 3; i++) {
    launch(i % 2, 100 * US, HEARD_BY(&heard[i], .wait_ns = i == 1 ? PATIENCE : 0));
    bool was_refused = heard[i].calls && heard[i].result.status && strstr(error.message, "LaunchKernel");
    error.message[0] = 0;
    refused += was_refused;
    launched += !was_refused;
  }
  accmon_gpu_zone_end(zone, &error);
  if (accmon_gpu_event_get(API, context, 0, &event, NULL, &error) == 0) accmon_gpu_event_release(event, 0, &error);
  flush();
  sim_wait_idle();
  CHECK(accmon_gpu_context_release(API, context, &error) != ACCMON_ERROR_EVENTS_OUT);
  for (int i = 0; i < 4; i++) {
    CHECK(heard[i].calls == 1);
    good += heard[i].result.status == ACCMON_OK;
  }
  CHECK(sim_kernels_run() == launched);
  printf("{\"good\": %d, \"refused\": %d, \"leaked\": %ld, \"fired\": %d", good, refused,
         sim_events_alive() + sim_pools_alive(), sim_has_failed());
}

/* Fails the given call of the given function. It also lists the functions that were called. */
CASE(fail_one_call) {
  static long before[64];
  open_rig();
  for (int i = 0; sim_function(i); i++) before[i] = sim_calls(sim_function(i));
  sim_fail(arguments[0], atoi(arguments[1]));
  work_whatever_fails();
  printf(", \"calls\": {\"\": 0");
  for (int i = 0; sim_function(i); i++)
    printf(", \"%s\": %ld", sim_function(i), sim_calls(sim_function(i)) - before[i]);
  printf("}}\n");
}
