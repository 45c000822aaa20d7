/* A simulated GPU, shared by the CUDA, HIP and Level Zero test drivers. It starts work late, on a
 * thread of its own, and aborts at anything that a real driver would punish. Nothing is ever freed,
 * so that a stale handle is always noticed. */
#ifndef SIM_H
#define SIM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Controls for the test programs. */

/* SIM_SPACED has a true time, and leaves its queue idle for a moment afterwards. */
enum sim_distortion { SIM_TRUE, SIM_SPACED, SIM_ZERO, SIM_BACKWARDS, SIM_HUGE, SIM_WRAPPED };

/* The arguments of the kernel called "probe": it lasts `ns`, and stores its start on the host's clock. */
struct sim_probe {
  uint64_t ns;
  uint64_t *started;
  uint64_t distortion;
};

uint64_t sim_now(void);
/* While held, nothing starts. Work queued meanwhile runs back to back, so its times are exact. */
void sim_hold(bool held);
void sim_wait_idle(void);
/* Makes the `nth` call of `function` from now fail. */
void sim_fail(const char *function, int nth);
bool sim_has_failed(void);
/* The functions that have been called so far; null past the last. */
const char *sim_function(int index);
/* Of every function, if `function` is null. */
long sim_calls(const char *function);
long sim_events_made(void);
long sim_events_alive(void);
long sim_pools_alive(void);
long sim_kernels_run(void);
/* The queries of an elapsed time that got one. */
long sim_intervals_given(void);
bool sim_is_relaxed(void);
/* Of the latest launch, along its first axis: blocks, or work-items if it was HIP's extended one. */
unsigned sim_last_width(void);

/* For the drivers. */

struct context {
  int device;
  uint64_t id;
  bool alive;
};

struct stream {
  struct context *context;
  uint64_t generation, id, free_at;
  int64_t end_error;
  bool capturing, ruined, captures_globally;
  struct operation *first, *last;
  struct stream *next;
};

struct event {
  struct context *context;
  uint64_t generation;
  unsigned flags;
  int queued;
  bool destroyed, stamped;
  /* Last given to an extended launch, and not to a record. */
  bool is_bound;
  /* On the device's clock, but for `visible_at`. */
  int64_t begin, end;
  uint64_t visible_at;
};

struct kernel {
  const char *name;
  size_t argument_count, argument_sizes[4];
};

struct operation {
  const struct kernel *kernel;
  _Alignas(8) char arguments[32];
  struct event *before, *after;
  /* An event that may not be signalled twice without a reset, and spans the kernel. */
  bool is_one_shot;
  struct operation *next;
};

#define REQUIRE(condition) ((condition) ? (void)0 : sim_abort(__func__, #condition))
_Noreturn void sim_abort(const char *function, const char *broken);

/* Begins a driver function: locks until it returns, and fails with `error` if the test asked. */
#define ENTER(error)                                                    \
  __attribute__((cleanup(sim_leave))) bool fails = sim_enter(__func__); \
  if (fails) return (error)
bool sim_enter(const char *function);
void sim_leave(bool *unused);

/* Starts the thread, and shuts the driver down in an exit handler, as real ones do. */
void sim_start(void);
int64_t sim_device_now(void);
void sim_count_pools(int change);

struct context *sim_context(int device);
void sim_revive(struct context *context);
void sim_end_context(struct context *context);
struct stream *sim_stream(struct context *context);
struct event *sim_event(struct context *context, unsigned flags);
void sim_destroy_event(struct event *event);
void sim_check_event(const struct event *event);
bool sim_is_done(const struct event *event);
const struct kernel *sim_kernel(const char *name);
void sim_enqueue(struct stream *stream, struct operation operation);

/* What CUDA and HIP share; both have the same error codes. */
enum { SIM_INVALID_VALUE = 1, SIM_INVALID_HANDLE = 400, SIM_NOT_READY = 600 };
int sim_record(struct event *event, struct stream *stream);
int sim_elapsed(float *ms, struct event *start, struct event *end);
int sim_launch(const struct kernel *kernel, const unsigned grid[3], struct stream *stream, void **parameters,
               void **extra, void *const markers[3], struct event *before, struct event *after);
int sim_exchange_mode(int mode);
void sim_begin_capture(struct stream *stream, bool globally);
/* False if the capture was ruined. */
bool sim_end_capture(struct stream *stream);

#endif
