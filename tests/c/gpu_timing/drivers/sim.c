#include "sim.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { RELAXED = 2 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct stream *streams;
static bool held, shut_down, has_failed;
static int64_t clock_offset = INT64_C(7) << 40;
static long events_made, events_alive, pools_alive, kernels_run, intervals_given;
static uint64_t last_id;
static unsigned last_width;
static const char *failing;
static int calls_until_failure;
static struct {
  const char *name;
  long calls;
} functions[64];
static _Thread_local int capture_mode;

#define LOCKED __attribute__((cleanup(sim_leave))) bool locked = !pthread_mutex_lock(&lock)

void sim_abort(const char *function, const char *broken) {
  fprintf(stderr, "test driver: %s requires %s\n", function, broken);
  abort();
}

bool sim_enter(const char *function) {
  pthread_mutex_lock(&lock);
  if (shut_down) sim_abort(function, "a driver that has not shut down");
  int index = 0;
  while (functions[index].name && functions[index].name != function) index++;
  functions[index].name = function;
  functions[index].calls++;
  bool fails = failing && strcmp(failing, function) == 0 && --calls_until_failure == 0;
  has_failed |= fails;
  return fails;
}

void sim_leave(bool *unused) {
  (void)unused;
  pthread_mutex_unlock(&lock);
}

uint64_t sim_now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
}

int64_t sim_device_now(void) { return sim_now() + clock_offset; }

static const struct kernel kernels[] = {
    {"empty", 0, {0}},
    {"spin", 1, {8}},
    {"probe", 3, {8, 8, 8}},
    {"axpy", 4, {8, 8, 4, 4}},
};

const struct kernel *sim_kernel(const char *name) {
  for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++)
    if (strcmp(kernels[i].name, name) == 0) return &kernels[i];
  return NULL;
}

static void axpy(const char *arguments) {
  struct {
    float *y, *x, a;
    uint32_t count;
  } given;
  memcpy(&given, arguments, sizeof given);
  for (uint32_t i = 0; i < given.count; i++) given.y[i] += given.a * given.x[i];
}

/* Returns how long the kernel takes. */
static uint64_t run_kernel(struct stream *stream, const struct operation *operation) {
  kernels_run++;
  if (operation->kernel == sim_kernel("axpy")) axpy(operation->arguments);
  if (operation->kernel == sim_kernel("axpy") || operation->kernel == sim_kernel("empty")) return 1000;
  struct sim_probe probe;
  memcpy(&probe, operation->arguments, sizeof probe);
  if (probe.started) *probe.started = stream->free_at;
  uint64_t space = probe.distortion == SIM_SPACED ? 5000 : 0;
  int64_t errors[] = {[SIM_SPACED] = -space,
                      [SIM_ZERO] = -probe.ns,
                      [SIM_BACKWARDS] = -2 * probe.ns,
                      [SIM_HUGE] = 200e9,
                      [SIM_WRAPPED] = 0};
  stream->end_error = errors[probe.distortion];
  if (probe.distortion == SIM_WRAPPED) clock_offset = -(int64_t)(stream->free_at + probe.ns / 2);
  return probe.ns + space;
}

static void stamp(struct event *event, uint64_t begin, uint64_t end, int64_t error) {
  event->queued--;
  event->stamped = true;
  event->begin = begin + clock_offset;
  event->end = end + clock_offset + error;
  event->visible_at = end;
}

static void start_work(struct stream *stream, uint64_t now) {
  for (struct operation *next; (next = stream->first); free(next)) {
    if (stream->free_at < now) stream->free_at = now;
    uint64_t begin = stream->free_at;
    if (next->kernel) stream->free_at += run_kernel(stream, next);
    if (next->before) stamp(next->before, begin, begin, 0);
    if (next->after) {
      REQUIRE(!next->after->destroyed);
      REQUIRE(!(next->is_one_shot && next->after->stamped));
      /* A barrier begins to wait at once. */
      stamp(next->after, next->kernel ? begin : now, stream->free_at, stream->end_error);
      stream->end_error = 0;
    }
    stream->first = next->next;
  }
}

static void *work(void *unused) {
  for (;; usleep(300)) {
    LOCKED;
    uint64_t now = sim_now();
    for (struct stream *stream = streams; stream && !held; stream = stream->next) start_work(stream, now);
  }
  return unused;
}

/* In the words of Level Zero's validation layer. */
static void shut_driver_down(void) {
  LOCKED;
  if (events_alive || pools_alive) fprintf(stderr, "LEAK: %ld events, %ld pools\n", events_alive, pools_alive);
  shut_down = true;
}

void sim_start(void) {
  static pthread_t worker;
  if (worker) return;
  REQUIRE(pthread_create(&worker, NULL, work, NULL) == 0);
  atexit(shut_driver_down);
}

void sim_hold(bool hold) {
  LOCKED;
  held = hold;
}

static bool is_idle(void) {
  LOCKED;
  for (struct stream *stream = streams; stream; stream = stream->next)
    if (stream->first || stream->free_at > sim_now()) return false;
  return true;
}

void sim_wait_idle(void) {
  while (!is_idle()) usleep(100);
}

void sim_fail(const char *function, int nth) {
  LOCKED;
  failing = function;
  calls_until_failure = nth;
  has_failed = false;
}

#define READ(type, name, value) \
  type name {                   \
    LOCKED;                     \
    return value;               \
  }
READ(bool, sim_has_failed(void), has_failed)
READ(const char *, sim_function(int index), functions[index].name)
READ(long, sim_events_made(void), events_made)
READ(long, sim_events_alive(void), events_alive)
READ(long, sim_pools_alive(void), pools_alive)
READ(long, sim_kernels_run(void), kernels_run)
READ(long, sim_intervals_given(void), intervals_given)
READ(unsigned, sim_last_width(void), last_width)

long sim_calls(const char *function) {
  LOCKED;
  long calls = 0;
  for (int i = 0; functions[i].name; i++)
    if (!function || strcmp(functions[i].name, function) == 0) calls += functions[i].calls;
  return calls;
}

bool sim_is_relaxed(void) { return capture_mode == RELAXED; }

void sim_count_pools(int change) { pools_alive += change; }

struct context *sim_context(int device) {
  struct context *context = calloc(1, sizeof *context);
  context->device = device;
  sim_revive(context);
  return context;
}

void sim_revive(struct context *context) {
  if (!context->alive) context->id = ++last_id;
  context->alive = true;
}

void sim_end_context(struct context *context) {
  context->alive = false;
  for (struct stream *stream = streams; stream; stream = stream->next)
    if (stream->context == context) stream->first = NULL, stream->free_at = 0;
}

struct stream *sim_stream(struct context *context) {
  struct stream *stream = calloc(1, sizeof *stream);
  *stream = (struct stream){.context = context, .generation = context->id, .id = ++last_id, .next = streams};
  return streams = stream;
}

struct event *sim_event(struct context *context, unsigned flags) {
  REQUIRE(context->alive);
  struct event *event = calloc(1, sizeof *event);
  *event = (struct event){.context = context, .generation = context->id, .flags = flags};
  events_made++, events_alive++;
  return event;
}

void sim_check_event(const struct event *event) {
  REQUIRE(event && !event->destroyed);
  REQUIRE(event->context->alive && event->context->id == event->generation);
}

void sim_destroy_event(struct event *event) {
  sim_check_event(event);
  for (struct stream *stream = streams; stream && event->queued; stream = stream->next)
    for (struct operation *queued = stream->first; queued; queued = queued->next)
      if (queued->after == event && !queued->is_one_shot) queued->after = NULL;
  event->destroyed = true;
  events_alive--;
}

bool sim_is_done(const struct event *event) {
  return !event->queued && event->stamped && event->visible_at <= sim_now();
}

void sim_enqueue(struct stream *stream, struct operation operation) {
  REQUIRE(stream->context->alive && stream->context->id == stream->generation);
  struct event *events[] = {operation.before, operation.after};
  for (int i = 0; i < 2; i++) {
    if (!events[i]) continue;
    sim_check_event(events[i]);
    REQUIRE(events[i]->context == stream->context);
    REQUIRE(!stream->capturing);
    events[i]->queued++;
    events[i]->is_bound = operation.kernel;
  }
  if (stream->capturing) return;
  struct operation *queued = malloc(sizeof *queued);
  *queued = operation;
  *(stream->first ? &stream->last->next : &stream->first) = queued;
  stream->last = queued;
}

int sim_record(struct event *event, struct stream *stream) {
  sim_enqueue(stream, (struct operation){.after = event});
  return 0;
}

int sim_elapsed(float *ms, struct event *start, struct event *end) {
  enum { CAPTURE_UNSUPPORTED = 900 };
  sim_check_event(start);
  sim_check_event(end);
  for (struct stream *stream = streams; stream; stream = stream->next) {
    if (stream->capturing && stream->captures_globally && capture_mode != RELAXED) {
      stream->ruined = true;
      return CAPTURE_UNSUPPORTED;
    }
  }
  if (!(start->stamped || start->queued) || !(end->stamped || end->queued)) return SIM_INVALID_HANDLE;
  if (!sim_is_done(start) || !sim_is_done(end)) return SIM_NOT_READY;
  intervals_given++;
  /* As ROCm 5.6 to 6.3 do, whichever launches the two events belong to. */
  bool gives_own_length = start != end && start->is_bound && end->is_bound;
  *ms = (end->end - (gives_own_length ? end->begin : start->end)) / 1e6;
  return 0;
}

/* `markers` are the vendor's: buffer pointer, buffer size and end. */
int sim_launch(const struct kernel *kernel, const unsigned grid[3], struct stream *stream, void **parameters,
               void **extra, void *const markers[3], struct event *before, struct event *after) {
  if (!grid[0] || !grid[1] || !grid[2]) return SIM_INVALID_VALUE;
  last_width = grid[0];
  struct operation operation = {.kernel = kernel, .before = before, .after = after};
  size_t size = 0;
  for (size_t i = 0; i < kernel->argument_count; size += kernel->argument_sizes[i++])
    if (parameters) memcpy(operation.arguments + size, parameters[i], kernel->argument_sizes[i]);
  REQUIRE(size == 0 || !parameters != !extra);
  if (extra) {
    REQUIRE(extra[0] == markers[0] && extra[2] == markers[1] && extra[4] == markers[2]);
    REQUIRE(*(size_t *)extra[3] == size);
    memcpy(operation.arguments, extra[1], size);
  }
  sim_enqueue(stream, operation);
  return 0;
}

int sim_exchange_mode(int mode) {
  int previous = capture_mode;
  capture_mode = mode;
  return previous;
}

void sim_begin_capture(struct stream *stream, bool globally) {
  stream->capturing = true;
  stream->captures_globally = globally;
  stream->ruined = false;
}

bool sim_end_capture(struct stream *stream) {
  stream->capturing = false;
  return !stream->ruined;
}
