/* A CUPTI that is compiled against the real headers, and ends the process if it is misused. It
 * behaves as the real one does at its least convenient: buffers come back newest first. */
#include "strict_cupti.h"

#include <pthread.h>
#include <string.h>
#include <time.h>

#include "device.h"

enum { THREADS = 4, MOST_RECORDS = 1024 };

struct buffer {
  struct buffer *older;
  uint8_t *bytes;
  size_t size, valid;
  int records, running;
  struct {
    uint16_t offset, times;
    int flushes;
  } record[MOST_RECORDS];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct buffer *newest, *filling[THREADS];
static __thread struct buffer *returning;
static size_t dropped;
static _Atomic long buffers_held, flushes_begun;

static CUpti_CallbackFunc subscriber;
static CUpti_TimestampCallbackFunc clock_callback;
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static _Atomic bool enabled[CUPTI_ACTIVITY_KIND_COUNT], held_by_another, gone, hangs;
static bool watched[CUPTI_CB_DOMAIN_SIZE][1024];
static pid_t owner;

bool graphs_exist;
uint32_t live_graph_id;

#define SUBSCRIBER ((CUpti_SubscriberHandle) & subscriber)
#define REQUIRE_OWNER() REQUIRE(subscriber && !gone && owner == getpid())

static void tear_down(void) { gone = true; }

static void hold_lock(void) { pthread_mutex_lock(&lock); }

static void release_lock(void) { pthread_mutex_unlock(&lock); }

__attribute__((constructor)) static void set_up(void) {
  held_by_another = getenv("TEST_CUPTI_HELD");
  pthread_atfork(hold_lock, release_lock, release_lock);
}

CUptiResult cuptiGetVersion(uint32_t *version) {
  const char *other = getenv("TEST_CUPTI_VERSION");
  *version = other ? (uint32_t)atol(other) : CUPTI_API_VERSION;
  return *version ? CUPTI_SUCCESS : CUPTI_ERROR_UNKNOWN;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char **text) {
  REQUIRE(result == CUPTI_ERROR_INSUFFICIENT_PRIVILEGES);
  *text = "CUPTI_ERROR_INSUFFICIENT_PRIVILEGES";
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback, void *data) {
  (void)data;
  if (held_by_another) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  REQUIRE(!subscriber);
  subscriber = callback;
  owner = getpid();
  *handle = SUBSCRIBER;
  /* Like C++ statics, this goes before the destructors of the program and its libraries. */
  atexit(tear_down);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) {
  REQUIRE_OWNER();
  REQUIRE(handle == SUBSCRIBER);
  for (int kind = 0; kind < CUPTI_ACTIVITY_KIND_COUNT; kind++) REQUIRE(!enabled[kind]);
  subscriber = NULL;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain,
                                CUpti_CallbackId id) {
  REQUIRE_OWNER();
  REQUIRE(handle == SUBSCRIBER && domain < CUPTI_CB_DOMAIN_SIZE && id < 1024);
  watched[domain][id] = enable;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc callback) {
  REQUIRE_OWNER();
  for (int kind = 0; kind < CUPTI_ACTIVITY_KIND_COUNT; kind++) REQUIRE(!enabled[kind]);
  clock_callback = callback;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc requested,
                                           CUpti_BuffersCallbackCompleteFunc completed) {
  REQUIRE_OWNER();
  request = requested;
  complete = completed;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  REQUIRE_OWNER();
  REQUIRE(request && kind < CUPTI_ACTIVITY_KIND_COUNT);
  /* The first serialises kernels; with the second, the real one crashes. */
  REQUIRE(kind != CUPTI_ACTIVITY_KIND_KERNEL);
  REQUIRE(kind != CUPTI_ACTIVITY_KIND_GRAPH_TRACE || !graphs_exist);
  if (kind == CUPTI_ACTIVITY_KIND_MEMORY_POOL && getenv("TEST_CUPTI_FORBIDDEN"))
    return CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
  enabled[kind] = true;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  REQUIRE_OWNER();
  enabled[kind] = false;
  return CUPTI_SUCCESS;
}

/* Counts one flush against each running record, and says whether all have finished. */
static bool advance(struct buffer *buffer) {
  for (int i = 0; buffer->running && i < buffer->records; i++)
    if (buffer->record[i].flushes > 0 && --buffer->record[i].flushes == 0) buffer->running--;
  return buffer->running == 0;
}

static void give_back(struct buffer *buffer) {
  for (int i = 0; i < buffer->records; i++)
    if (buffer->record[i].flushes) memset(buffer->bytes + buffer->record[i].times, 0, 16);
  returning = buffer;
  complete(NULL, 0, buffer->bytes, buffer->size, buffer->valid);
  returning = NULL;
  free(buffer);
  buffers_held--;
}

CUptiResult cuptiActivityFlushAll(uint32_t flags) {
  REQUIRE_OWNER();
  flushes_begun++;
  while (hangs) pause();
  struct buffer *ready = NULL, **last = &ready;
  pthread_mutex_lock(&lock);
  for (struct buffer **link = &newest, *buffer; (buffer = *link);) {
    if (!advance(buffer) && flags != CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) {
      link = &buffer->older;
      continue;
    }
    for (int i = 0; i < THREADS; i++)
      if (filling[i] == buffer) filling[i] = NULL;
    *link = buffer->older;
    buffer->older = NULL;
    *last = buffer;
    last = &buffer->older;
  }
  pthread_mutex_unlock(&lock);
  for (struct buffer *next; ready; ready = next) {
    next = ready->older;
    give_back(ready);
  }
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *bytes, size_t valid, CUpti_Activity **record) {
  static __thread int next;
  REQUIRE(returning && bytes == returning->bytes && valid == returning->valid);
  if (!*record) next = 0;
  REQUIRE(!*record || (uint8_t *)*record == bytes + returning->record[next - 1].offset);
  if (next == returning->records) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  *record = (CUpti_Activity *)(bytes + returning->record[next++].offset);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *count) {
  REQUIRE(owner == getpid() && !context && !stream);
  pthread_mutex_lock(&lock);
  *count = dropped;
  dropped = 0;
  pthread_mutex_unlock(&lock);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetContextId(CUcontext context, uint32_t *id) {
  REQUIRE_OWNER();
  *id = (uint32_t)((uintptr_t)context >> 12);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t *id) {
  REQUIRE_OWNER();
  *id = (uintptr_t)context & 0xfff;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name) {
  REQUIRE(domain == CUPTI_CB_DOMAIN_DRIVER_API);
#define NAMED(function) [CUPTI_DRIVER_TRACE_CBID_##function] = #function
  static const char *const names[CUPTI_DRIVER_TRACE_CBID_SIZE] = {NAMED(cuLaunchKernel), NAMED(cuGraphLaunch),
                                                                  NAMED(cuMemcpyAsync), NAMED(cuMemsetD8Async)};
  if (id >= CUPTI_DRIVER_TRACE_CBID_SIZE) return CUPTI_ERROR_INVALID_PARAMETER;
  *name = names[id] ? names[id] : "cuSomethingElse";
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetGraphExecId(CUgraphExec graph, uint32_t *id) {
  REQUIRE_OWNER();
  REQUIRE(graph == GRAPH_HANDLE && live_graph_id);
  *id = live_graph_id;
  return CUPTI_SUCCESS;
}

bool is_enabled(CUpti_ActivityKind kind) { return enabled[kind] && !gone; }

uint64_t timestamp(void) { return clock_callback ? clock_callback() : (uint64_t)time(NULL) * 1000000000; }

static struct buffer *ask_for_buffer(void) {
  uint8_t *bytes = (uint8_t *)1;
  size_t size = 1, most_records = 1;
  request(&bytes, &size, &most_records);
  if (!bytes) return NULL;
  REQUIRE((uintptr_t)bytes % 8 == 0 && size >= 1024 && size <= UINT16_MAX && most_records == 0);
  struct buffer *buffer = malloc(sizeof *buffer);
  buffers_held++;
  buffer->older = newest;
  buffer->bytes = memset(bytes, 0xee, size);
  buffer->size = size;
  buffer->valid = buffer->records = buffer->running = 0;
  return newest = buffer;
}

void add_record(const void *record, size_t size, size_t times_offset, int flushes) {
  if (!is_enabled(((const CUpti_Activity *)record)->kind)) return;
  pthread_mutex_lock(&lock);
  struct buffer *buffer = filling[place.thread];
  if (!buffer || buffer->valid + size > buffer->size) buffer = filling[place.thread] = ask_for_buffer();
  if (buffer) {
    memcpy(buffer->bytes + buffer->valid, record, size);
    buffer->record[buffer->records].offset = buffer->valid;
    buffer->record[buffer->records].times = buffer->valid + times_offset;
    buffer->record[buffer->records++].flushes = flushes;
    buffer->running += flushes != 0;
    buffer->valid += (size + 7) / 8 * 8;
  } else {
    dropped++;
  }
  pthread_mutex_unlock(&lock);
}

void device_finish_all(void) {
  pthread_mutex_lock(&lock);
  for (struct buffer *buffer = newest; buffer; buffer = buffer->older) {
    for (int i = 0; i < buffer->records; i++) buffer->record[i].flushes = 0;
    buffer->running = 0;
  }
  pthread_mutex_unlock(&lock);
}

void device_wait_until_read(void) {
  while (buffers_held) usleep(1000);
}

void wait_for_flushes(int count) {
  for (long until = flushes_begun + count; flushes_begun < until;) usleep(1000);
}

void notify(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data) {
  if (subscriber && watched[domain][id]) subscriber(NULL, domain, id, data);
}

void cupti_hold_by_another(bool held) { held_by_another = held; }

bool cupti_watches_launches(void) {
  return watched[CUPTI_CB_DOMAIN_DRIVER_API][CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel];
}

void cupti_hang_in_flush(void) { hangs = true; }

void cupti_give_up(const char *message) {
  CUpti_StateData state = {.notification = {CUPTI_ERROR_UNKNOWN, message}};
  notify(CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR, &state);
  for (int kind = 0; kind < CUPTI_ACTIVITY_KIND_COUNT; kind++) enabled[kind] = false;
}
