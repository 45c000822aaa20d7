/* The event cache. */

struct loan {
  void *event;
  uint64_t lease;
};

static struct loan borrow(uint32_t flags) {
  struct loan loan;
  OK(accmon_gpu_event_get(API, context, flags, &loan.event, &loan.lease, &error));
  return loan;
}

static accmon_status_t give_back(struct loan loan) { return accmon_gpu_event_release(loan.event, loan.lease, &error); }

static accmon_status_t try_to_borrow(void) {
  void *event = &error;
  accmon_status_t status = accmon_gpu_event_get(API, context, 0, &event, NULL, &error);
  CHECK(status == ACCMON_OK || event == NULL);
  return status;
}

CASE(grows_by_pools_and_reuses_events) {
  static struct loan loans[1025];
  open_rig();
  for (int round = 0; round < 2; round++) {
    for (int i = 0; i < 1025; i++) {
      loans[i] = borrow(0);
      CHECK(round > 0 || sim_events_made() == (i < 1024 ? 1024 : 2048));
      for (int earlier = 0; earlier < i; earlier++) CHECK(loans[earlier].event != loans[i].event);
    }
    for (int i = 0; i < 1025; i++) OK(give_back(loans[i]));
  }
  CHECK(sim_events_made() == 2048);
  close_rig();
  CHECK(!accmon_gpu_event_is_ours(loans[0].event));
}

CASE(keeps_events_apart_by_their_flags) {
  open_rig();
  OK(accmon_gpu_set_event_pool_size(1, &error));
  struct loan plain = borrow(0);
  OK(give_back(plain));
  struct loan flagged = borrow(2);
  CHECK(flagged.event != plain.event && sim_events_made() == 2);
#ifndef RIG_LEVEL_ZERO
  CHECK(((struct event *)flagged.event)->flags == 2);
#endif
  OK(give_back(flagged));
  struct heard heard = {0};
  OK(launch(0, 10 * US, HEARD_BY(&heard, .wait_ns = PATIENCE)));
  HAS_STATUS(heard, ACCMON_OK);
  close_rig();
}

CASE(leaves_foreign_events_alone) {
  open_rig();
  struct loan ours = borrow(0);
  long calls = sim_calls(NULL);
  void *foreign[] = {NULL, (void *)8, &calls};
  for (int i = 0; i < 3; i++) {
    CHECK(!accmon_gpu_event_is_ours(foreign[i]));
    CHECK(accmon_gpu_event_reset(foreign[i], 0, &error) == ACCMON_ERROR_FOREIGN_EVENT);
    CHECK(accmon_gpu_event_release(foreign[i], 0, NULL) == ACCMON_ERROR_FOREIGN_EVENT);
  }
  CHECK(sim_calls(NULL) == calls);
  CHECK(accmon_gpu_event_is_ours(ours.event));
  OK(give_back(ours));
  CHECK(accmon_gpu_event_is_ours(ours.event));
  close_rig();
}

CASE(a_double_release_never_gives_an_event_two_owners) {
  open_rig();
  OK(accmon_gpu_set_event_pool_size(1, &error));
  struct loan first = borrow(0);
  OK(give_back(first));
  CHECK(give_back(first) == ACCMON_ERROR_EVENT_RELEASED && strstr(error.message, "released already"));
  CHECK(accmon_gpu_event_release(first.event, 0, &error) == ACCMON_ERROR_EVENT_RELEASED);
  struct loan second = borrow(0);
  CHECK(second.event == first.event);
  CHECK(give_back(first) == ACCMON_ERROR_EVENT_RELEASED);
  CHECK(accmon_gpu_event_reset(first.event, first.lease, &error) == ACCMON_ERROR_EVENT_RELEASED);
  struct loan third = borrow(0);
  CHECK(third.event != second.event);
  OK(accmon_gpu_event_reset(second.event, second.lease, &error));
  OK(accmon_gpu_event_release(second.event, 0, &error));
  OK(give_back(third));
  close_rig();
}

CASE(a_release_waits_for_events_that_are_out) {
  open_rig();
  struct loan one = borrow(0), two = borrow(0);
  CHECK(accmon_gpu_context_release(API, context, &error) == ACCMON_ERROR_EVENTS_OUT);
  CHECK(strstr(error.message, "still out: 2;"));
  CHECK(try_to_borrow() == ACCMON_ERROR_EVENTS_OUT);
  OK(give_back(one));
  CHECK(sim_events_alive() == 1024);
  OK(give_back(two));
  CHECK(sim_events_alive() == 0 && sim_pools_alive() == 0);
  OK(give_back(borrow(0)));
  close_rig();
}

CASE(a_release_waits_for_unfinished_timings) {
  struct heard heard = {0}, later = {0};
  open_rig();
  sim_hold(true);
  OK(launch(0, MS, HEARD_BY(&heard)));
  CHECK(accmon_gpu_context_release(API, context, &error) == ACCMON_ERROR_EVENTS_OUT);
  /* A later launch runs untimed, or a busy program would put the release off for ever. */
  OK(launch(0, MS, HEARD_BY(&later)));
  HAS_STATUS(later, ACCMON_ERROR_EVENTS_OUT);
  sim_hold(false);
  flush();
  sim_wait_idle();
  TOOK(heard, MS);
  CHECK(sim_events_alive() == 0 && sim_pools_alive() == 0);
  destroy_context();
}

CASE(failed_growth_leaks_nothing) {
  open_rig();
  OK(accmon_gpu_set_event_pool_size(5, &error));
  for (int nth = 1; nth <= 5; nth++) {
    sim_fail(CREATE_EVENT, nth);
    CHECK(try_to_borrow() == ACCMON_ERROR_VENDOR && error.vendor_code != 0 && strstr(error.message, "EventCreate"));
    CHECK(sim_events_alive() == 0 && sim_pools_alive() == 0);
  }
  OK(give_back(borrow(0)));
  close_rig();
}

CASE(past_the_cap_kernels_run_untimed) {
  enum { CAP = 65536 };
  static struct loan loans[CAP];
  struct heard heard = {0};
  open_rig();
  CHECK(accmon_gpu_set_event_pool_size(0, &error) == ACCMON_ERROR_BAD_ARGUMENT);
  CHECK(accmon_gpu_set_event_pool_size(CAP + 1, &error) == ACCMON_ERROR_BAD_ARGUMENT);
  OK(accmon_gpu_set_event_pool_size(1000, &error));
  for (int i = 0; i < CAP; i++) loans[i] = borrow(0);
  CHECK(try_to_borrow() == ACCMON_ERROR_OVER_LIMIT && sim_events_made() == CAP);
  OK(launch(0, US, HEARD_BY(&heard)));
  HAS_STATUS(heard, ACCMON_ERROR_OVER_LIMIT);
  for (int i = 0; i < CAP; i++) OK(give_back(loans[i]));
  close_rig();
  CHECK(sim_kernels_run() == 1);
}

CASE(a_forgotten_context_is_never_called_again) {
  struct heard heard = {0}, zoned = {0};
  accmon_gpu_zone_t zone;
  open_rig();
  struct loan loan = borrow(0);
  sim_hold(true);
  OK(launch(0, MS, HEARD_BY(&heard)));
  OK(accmon_gpu_zone_begin(&queues[1], HEARD_BY(&zoned), &zone, &error));
  OK(accmon_gpu_context_forget(API, context, &error));
  long calls = sim_calls(NULL);
  CHECK(give_back(loan) == ACCMON_ERROR_FOREIGN_EVENT);
  CHECK(accmon_gpu_zone_end(zone, &error) == ACCMON_ERROR_CONTEXT_GONE);
  flush();
  HAS_STATUS(heard, ACCMON_ERROR_CONTEXT_GONE);
  HAS_STATUS(zoned, ACCMON_ERROR_CONTEXT_GONE);
  OK(accmon_gpu_context_release(API, context, &error));
  CHECK(sim_calls(NULL) == calls);
}
