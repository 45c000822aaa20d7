// Puts events into Tracy's queues with a given time and thread.
//
// Tracy's own API stamps each event with "now" and the calling thread. Ours are forwarded later,
// by one thread, so that no hook ever enters Tracy. src/views/tracy/queue.rs is the other side of this file.

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "client/TracyDxt1.hpp"
#include "client/TracyKCore.hpp"
#include "client/TracyProfiler.hpp"
#include "common/TracyProtocol.hpp"

namespace tracy {
std::atomic<ThreadNameData *> &GetThreadNameData();
moodycamel::ConcurrentQueue<QueueItem> &GetQueue();
} // namespace tracy

namespace {

using namespace tracy;

enum class Kind : uint8_t {
  Alloc,
  Free,
  Discard,
  ZoneBegin,
  ZoneEnd,
  ZoneText,
  ZoneName,
  ZoneColour,
  ZoneValue,
  Message,
  Plot,
  FrameBoundary,
  FrameStart,
  FrameEnd,
  FrameImage,
  GpuLane,
  GpuZone,
};

// What `number` and `extra` mean for each kind is in queue.rs.
struct Item {
  Kind kind;
  uint32_t thread;
  int64_t time;
  const void *subject;
  uint64_t number;
  uint64_t extra;
};

static_assert(sizeof(SourceLocationData) == 32, "as SourceLocation in queue.rs");

// Looked up once a batch, since that is a call.
FastVector<QueueItem> *serial_queue;

// Appends one entry to the serial queue, whose lock the caller holds.
class Entry {
 public:
  explicit Entry(QueueType type) : item_(serial_queue->prepare_next()) { item_->hdr.type = type; }
  ~Entry() { serial_queue->commit_next(); }
  QueueItem *operator->() const { return item_; }

 private:
  QueueItem *item_;
};

uint64_t word(const void *pointer) { return reinterpret_cast<uint64_t>(pointer); }

// Tracy frees the copy once it has sent it.
uint64_t copy_text(const Item &item, const char *texts) {
  const size_t length = item.number & 0xffff;
  return word(memcpy(tracy_malloc(length + 1), texts + item.extra, length));
}

template <typename Coloured>
void paint(Coloured &entry, uint64_t colour) {
  entry.r = uint8_t(colour >> 16);
  entry.g = uint8_t(colour >> 8);
  entry.b = uint8_t(colour);
}

void put_memory(const Item &item) {
  const bool named = item.subject != nullptr;
  if (named) Entry(QueueType::MemNamePayload)->memName.name = word(item.subject);
  if (item.kind == Kind::Alloc) {
    Entry entry(named ? QueueType::MemAllocNamed : QueueType::MemAlloc);
    entry->memAlloc.time = item.time;
    entry->memAlloc.thread = item.thread;
    entry->memAlloc.ptr = item.number;
    memcpy(entry->memAlloc.size, &item.extra, sizeof entry->memAlloc.size);
  } else {
    Entry entry(named ? QueueType::MemFreeNamed : QueueType::MemFree);
    entry->memFree.time = item.time;
    entry->memFree.thread = item.thread;
    entry->memFree.ptr = item.number;
  }
}

template <typename Message>
void fill_message(Message &message, const Item &item, const char *texts) {
#if TRACY_MINOR_VERSION >= 14
  const auto tags = MakeMessageMetadata(MessageSourceType::User, MessageSeverity::Info);
  message.textAndMetadata = TaggedUserlandAddress(copy_text(item, texts), tags);
#else
  message.text = copy_text(item, texts);
#endif
  message.time = item.time;
  message.size = uint16_t(item.number);
  message.thread = item.thread;
}

void put_message(const Item &item, const char *texts) {
  const uint64_t colour = item.number >> 16;
  if (colour == 0) return fill_message(Entry(QueueType::Message)->messageFatThread, item, texts);
  Entry entry(QueueType::MessageColor);
  fill_message(entry->messageColorFatThread, item, texts);
  paint(entry->messageColorFatThread, colour);
}

void put_frame(QueueType type, const Item &item) {
  // Frame images refer to this count.
  if (item.subject == nullptr) GetProfiler().m_frameCount.fetch_add(1, std::memory_order_relaxed);
  Entry entry(type);
  entry->frameMark.time = item.time;
  entry->frameMark.name = word(item.subject);
}

void put_plot(const Item &point) {
  TracyLfqPrepare(QueueType::PlotDataDouble);
  item->plotDataDouble.name = word(point.subject);
  item->plotDataDouble.time = point.time;
  memcpy(&item->plotDataDouble.val, &point.number, sizeof point.number);
  TracyLfqCommit;
}

// Tracy's own thread for this has an unbounded queue, and drops what is left in it at exit.
void put_image(const Item &image, const char *texts) {
  const uint16_t width = uint16_t(image.number), height = uint16_t(image.number >> 16);
  const uint8_t frames_ago = uint8_t(image.number >> 32), flip = uint8_t(image.number >> 40);
  char *compressed = static_cast<char *>(tracy_malloc(size_t(width) * height / 2));
  CompressImageDxt1(texts + image.extra, compressed, width, height);
  TracyLfqPrepare(QueueType::FrameImage);
  item->frameImageFat.image = word(compressed);
  item->frameImageFat.frame = uint32_t(GetProfiler().m_frameCount.load(std::memory_order_relaxed) - frames_ago);
  item->frameImageFat.w = width;
  item->frameImageFat.h = height;
  item->frameImageFat.flip = flip;
  TracyLfqCommit;
}

void put_gpu_lane(const Item &item) {
  {
    Entry entry(QueueType::GpuNewContext);
    entry->gpuNewContext = {item.time,          int64_t(item.number),  uint32_t(getpid()), 1.0f, uint8_t(item.thread),
                            GpuContextFlags(0), GpuContextType::Custom};
  }
  Entry entry(QueueType::GpuContextName);
  entry->gpuContextNameFat.context = uint8_t(item.thread);
  entry->gpuContextNameFat.ptr = word(item.subject);
  entry->gpuContextNameFat.size = uint16_t(strlen(static_cast<const char *>(item.subject)));
}

void put_gpu_zone(const Item &item) {
  const uint8_t lane = uint8_t(item.thread);
  {
    Entry entry(QueueType::GpuZoneBeginSerial);
    static_cast<QueueGpuZoneBeginLean &>(entry->gpuZoneBegin) = {item.time, 0, 0, lane};
    entry->gpuZoneBegin.srcloc = word(item.subject);
  }
  Entry(QueueType::GpuZoneEndSerial)->gpuZoneEnd = {item.time, 0, 1, lane};
  Entry(QueueType::GpuTime)->gpuTime = {int64_t(item.number), 0, lane};
  Entry(QueueType::GpuTime)->gpuTime = {int64_t(item.extra), 1, lane};
}

void put(const Item &item, const char *texts) {
  switch (item.kind) {
    case Kind::Alloc:
    case Kind::Free: return put_memory(item);
    case Kind::Discard: {
      Entry entry(QueueType::MemDiscard);
      entry->memDiscard.time = item.time;
      entry->memDiscard.thread = item.thread;
      entry->memDiscard.name = word(item.subject);
      return;
    }
    case Kind::ZoneBegin: {
      Entry entry(QueueType::ZoneBegin);
      entry->zoneBeginThread.time = item.time;
      entry->zoneBeginThread.srcloc = word(item.subject);
      entry->zoneBeginThread.thread = item.thread;
      return;
    }
    case Kind::ZoneEnd: {
      Entry entry(QueueType::ZoneEnd);
      entry->zoneEndThread.time = item.time;
      entry->zoneEndThread.thread = item.thread;
      return;
    }
    case Kind::ZoneText:
    case Kind::ZoneName: {
      Entry entry(item.kind == Kind::ZoneText ? QueueType::ZoneText : QueueType::ZoneName);
      entry->zoneTextFatThread.text = copy_text(item, texts);
      entry->zoneTextFatThread.size = uint16_t(item.number);
      entry->zoneTextFatThread.thread = item.thread;
      return;
    }
    case Kind::ZoneColour: {
      Entry entry(QueueType::ZoneColor);
      paint(entry->zoneColorThread, item.number);
      entry->zoneColorThread.thread = item.thread;
      return;
    }
    case Kind::ZoneValue: {
      Entry entry(QueueType::ZoneValue);
      entry->zoneValueThread.value = item.number;
      entry->zoneValueThread.thread = item.thread;
      return;
    }
    case Kind::Message: return put_message(item, texts);
    case Kind::Plot: return put_plot(item);
    case Kind::FrameBoundary: return put_frame(QueueType::FrameMarkMsg, item);
    case Kind::FrameStart: return put_frame(QueueType::FrameMarkMsgStart, item);
    case Kind::FrameEnd: return put_frame(QueueType::FrameMarkMsgEnd, item);
    case Kind::FrameImage: return put_image(item, texts);
    case Kind::GpuLane: return put_gpu_lane(item);
    case Kind::GpuZone: return put_gpu_zone(item);
  }
}

} // namespace

#pragma GCC visibility push(hidden)
extern "C" {

uint32_t tracy_queue_protocol() { return ProtocolVersion; }

#if TRACY_MINOR_VERSION >= 15
// Before Tracy starts: it takes over this socket instead of making its own.
void tracy_queue_adopt_listener(int listener) { SetReservedListenSocket(listener); }
#endif

// On Tracy's thread, before it greets a viewer.
void tracy_queue_prepare_greeting() {
#if TRACY_MINOR_VERSION == 13 && !defined TRACY_HAS_CALLSTACK
  // This version would wait for its symbol thread to clear this, though it has none.
  GetProfiler().m_symbolsBusy.store(false);
#endif
}

// Whether the Tracy that has started lays out its profiler as this file does. Other flags, or other
// features of its crate, would have us write to the wrong fields.
bool tracy_queue_layout_matches() {
  Profiler &profiler = GetProfiler();
  // Tracy keeps this counter right after the profiler.
  if (word(&GetLockCounter()) != word(&profiler + 1)) return false;
  return profiler.m_pipeBufSize == fcntl(profiler.m_pipe[0], F_GETPIPE_SZ);
}

// How many threads Tracy has started.
uint32_t tracy_queue_threads() {
  uint32_t threads = 1;
#ifndef TRACY_NO_FRAME_IMAGE
  threads++;
#endif
#ifdef TRACY_HAS_CALLSTACK
  threads++;
#endif
  return threads;
}

// After Tracy starts: it takes the starting thread for the main one, and opens files that `exec` keeps.
void tracy_queue_correct_start() {
  Profiler &profiler = GetProfiler();
  profiler.m_mainThread = uint32_t(getpid());
  for (int *descriptor : {&profiler.m_pipe[0], &profiler.m_pipe[1], &profiler.m_kcore->m_fd}) {
    // Also off 0, 1 and 2, where a host that closed its own would write into it.
    const int copy = fcntl(*descriptor, F_DUPFD_CLOEXEC, 3);
    if (copy == -1) continue;
    close(*descriptor);
    *descriptor = copy;
  }
}

int64_t tracy_queue_now() { return Profiler::GetTime(); }

double tracy_queue_nanoseconds_per_tick() { return GetProfiler().m_timerMul; }

// Distinguishes one viewer from the next; 0 if there is none.
uint64_t tracy_queue_connection() { return GetProfiler().IsConnected() ? GetProfiler().ConnectionId() : 0; }

// Tracy empties its queues before it greets a new viewer, and the serial one under this lock.
void tracy_queue_push(uint64_t connection, const void *items, size_t count, const char *texts) {
  std::lock_guard<TracyMutex> held(GetProfiler().m_serialLock);
  if (tracy_queue_connection() != connection) return;
  serial_queue = &GetProfiler().m_serialQueue;
  for (size_t i = 0; i < count; i++) put(static_cast<const Item *>(items)[i], texts);
}

// Whether Tracy's own thread has taken everything that was pushed.
bool tracy_queue_is_empty() {
  std::lock_guard<TracyMutex> held(GetProfiler().m_serialLock);
  return GetProfiler().m_serialQueue.empty() && GetQueue().size_approx() == 0;
}

// `name` must live for ever.
void tracy_queue_name_thread(uint32_t thread, const char *name) {
  auto &names = GetThreadNameData();
  auto *entry = static_cast<ThreadNameData *>(tracy_malloc(sizeof(ThreadNameData)));
  *entry = {thread, 0, name, names.load()};
  while (!names.compare_exchange_weak(entry->next, entry)) {
  }
}

// Sends what is queued and ends the session. Unlike Tracy's shutdown, it neither waits nor frees.
void tracy_queue_request_finish() { GetProfiler().m_shutdown.store(true); }

bool tracy_queue_has_finished() { return GetProfiler().HasShutdownFinished(); }
}
#pragma GCC visibility pop
