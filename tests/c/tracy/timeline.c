#include <math.h>

#include "common.h"

static accmon_zone_t begin(const char *name, uint64_t task) {
  return accmon_zone_begin(accmon_site("Main.hs", 1, "main", name), task);
}

static void call_everything(void) {
  static const accmon_source_location_t location = {"kernel", "generated", "k.ll", 3, 0x102030};
  static const uint32_t pixels[8 * 8];
  accmon_zone_t outer = accmon_emit_zone_begin(&location, 1);
  accmon_zone_t named =
      accmon_emit_zone_begin_alloc(accmon_alloc_srcloc_name(7, "A.hs...", 4, "fold...", 4, "inner...", 5), 1);
  accmon_emit_zone_text(outer, TEXT("for the outer one"));
  accmon_emit_zone_text(named, TEXT("text"));
  accmon_emit_zone_value(named, 42);
  accmon_emit_zone_color(named, 0x405060);
  accmon_emit_zone_end(named);
  accmon_zone_t plain = accmon_emit_zone_begin_alloc(accmon_alloc_srcloc(9, TEXT("B.hs"), TEXT("scan")), 1);
  accmon_emit_zone_end(plain);
  accmon_zone_t renamed = begin("before", 0);
  accmon_emit_zone_name(renamed, TEXT("after"));
  accmon_emit_zone_end(renamed);
  accmon_emit_zone_end(accmon_emit_zone_begin(&location, 0));
  accmon_emit_zone_end(outer);

  accmon_emit_message("plain...", 5, 0);
  accmon_emit_message_literal("coloured", 0x708090);
  accmon_emit_message_appinfo(TEXT("version 3"));
  accmon_emit_plot("loss", 0.5);
  accmon_emit_plot("loss", -2);
  accmon_emit_frame_mark("epoch");
  accmon_emit_frame_mark_start("batch");
  accmon_emit_frame_mark_end("batch");
  accmon_emit_frame_mark(NULL);
  accmon_emit_frame_image(pixels, 8, 8, 0, 0);
  accmon_emit_frame_mark(NULL);
}

CASE(everything) { call_everything(); }

CASE(everything_while_off) {
  call_everything();
  CHECK(!accmon_tracy_connected() && !accmon_timeline_is_on());
  pause_at("called");
}

CASE(everything_around_start) {
  call_everything();
  accmon_zone_t early = begin("early", 1);
  accmon_emit_frame_mark_start("batch");
  accmon_local_memory_alloc(AT(1), 5);
  CHECK(accmon_tracy_start() && accmon_tracy_start());
  while (!accmon_tracy_connected()) {
    accmon_emit_frame_mark_end("starting");
    usleep(1000);
  }
  accmon_emit_zone_text(early, TEXT("late"));
  accmon_emit_zone_end(early);
  accmon_emit_frame_mark_end("batch");
  call_everything();
}

CASE(nonsense) {
  static const uint32_t pixels[8 * 8];
  static char long_text[100000];
  memset(long_text, 0xff, sizeof long_text);
  accmon_zone_t zone = begin("abused", 0);
  accmon_emit_zone_text(zone, NULL, 0);
  accmon_emit_zone_text(zone, long_text, sizeof long_text);
  accmon_emit_zone_color(zone, UINT32_MAX);
  accmon_emit_zone_end(zone);
  accmon_emit_zone_end(zone);
  accmon_emit_zone_text(zone, TEXT("after the end"));
  accmon_emit_zone_end(12345);
  accmon_emit_zone_value(UINT64_MAX, 1);
  accmon_emit_zone_end(accmon_zone_begin(999999, UINT64_MAX));
  accmon_emit_zone_end(accmon_emit_zone_begin_alloc(UINT64_MAX, 1));
  accmon_emit_zone_end(accmon_emit_zone_begin(NULL, 1));
  accmon_emit_zone_end(accmon_emit_zone_begin(&(accmon_source_location_t){0}, 1));
  accmon_emit_zone_end(accmon_emit_zone_begin_alloc(accmon_alloc_srcloc(1, NULL, 0, TEXT("a\0b")), 1));

  accmon_emit_message(NULL, 0, 0);
  accmon_emit_message(TEXT("c\0d"), 0);
  accmon_emit_message(long_text, sizeof long_text, UINT32_MAX);
  accmon_emit_message_literal(NULL, 0);
  accmon_emit_message_appinfo(NULL, 0);
  accmon_emit_message_appinfo(long_text, sizeof long_text);
  accmon_emit_plot(NULL, 1);
  accmon_emit_plot("plot", NAN);
  accmon_emit_plot("plot", INFINITY);
  accmon_emit_plot("num_evictions", 1);

  /* Every order of three edges, each in a set of its own and in the main one. */
  void (*edges[])(const char *) = {accmon_emit_frame_mark, accmon_emit_frame_mark_start, accmon_emit_frame_mark_end};
  accmon_emit_frame_image(pixels, 8, 8, 200, 0);
  for (int order = 0; order < 27; order++) {
    char set[16];
    snprintf(set, sizeof set, "set %d", order);
    for (int rest = order, i = 0; i < 3; i++, rest /= 3) edges[rest % 3](set), edges[rest % 3](NULL);
  }
  for (int offset = 0; offset < 3; offset++) accmon_emit_frame_image(pixels, 8, 8, offset / 2, 0);
  accmon_emit_frame_image(pixels, 3, 8, 0, 0);
  accmon_emit_frame_image(NULL, 8, 8, 0, 0);
  accmon_emit_message_literal("survived", 0);
}

CASE(many_sites) {
  for (int i = 0; i < 40000; i++) {
    char name[16];
    snprintf(name, sizeof name, "%d", i);
    accmon_emit_zone_end(accmon_zone_begin(accmon_site(name, i, "f", name), 0));
  }
}

CASE(never_ended) {
  begin("thread", 0);
  begin("killed", 7);
  linger();
  accmon_emit_zone_end(begin("child", 7));
  begin("last", 7);
}

CASE(many_never_ended) {
  for (int task = 1; task <= 5000; task++) begin("killed", task);
  linger();
}

CASE(across_viewers) {
  accmon_zone_t old = begin("old", 1);
  accmon_emit_frame_mark_start("batch");
  accmon_emit_frame_mark(NULL);
  accmon_emit_message_appinfo(TEXT("for all"));
  linger();
  pause_at("inside");
  wait_for_viewer(false);
  pause_at("alone");
  wait_for_viewer(true);
  accmon_zone_t new = begin("new", 1);
  accmon_emit_zone_text(old, TEXT("late"));
  accmon_emit_zone_end(old);
  accmon_emit_frame_mark_end("batch");
  accmon_emit_zone_end(new);
}

/* A few OS threads begin zones for a few owners, and end them in any order on any thread. */
static struct {
  accmon_zone_t zone;
  int name;
  int64_t before, after;
} slots[12];
static pthread_mutex_t slots_lock = PTHREAD_MUTEX_INITIALIZER;
static int zones_begun;

/* Prints the zone's name, and the least and the most that its length can be. */
static void end_slot(int slot) {
  int64_t before = now();
  accmon_emit_zone_end(slots[slot].zone);
  printf("%d %ld %ld\n", slots[slot].name, before - slots[slot].after, now() - slots[slot].before);
  slots[slot].zone = 0;
}

static void *shuffle_zones(void *first_seed) {
  unsigned seed = (uintptr_t)first_seed;
  for (int step = 1; step <= 1500; step++) {
    pthread_mutex_lock(&slots_lock);
    /* The first slots are picked seldom, so their zones are long. */
    int slot = rand_r(&seed) % 300 ? 4 + rand_r(&seed) % 8 : rand_r(&seed) % 4;
    if (slots[slot].zone) {
      char name[16];
      accmon_emit_zone_text(slots[slot].zone, name, sprintf(name, "%d", slots[slot].name));
      end_slot(slot);
    } else {
      char name[16];
      sprintf(name, "%d", slots[slot].name = zones_begun++);
      accmon_site_t site = accmon_site("Main.hs", 1, "main", name);
      slots[slot].before = now();
      slots[slot].zone = accmon_zone_begin(site, rand_r(&seed) % 3);
      slots[slot].after = now();
    }
    if (step % 300 == 0) usleep(rand_r(&seed) % 250000);
    pthread_mutex_unlock(&slots_lock);
    usleep(rand_r(&seed) % 400);
  }
  return NULL;
}

CASE(shuffled) {
  pthread_t threads[3];
  for (int i = 0; i < 3; i++) threads[i] = start_thread(shuffle_zones, AT(i + 1));
  for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
  for (int slot = 0; slot < 12; slot++) {
    if (slots[slot].zone) end_slot(slot);
  }
}

CASE(short_inside_long) {
  accmon_zone_t outer = begin("long", 1);
  for (int i = 0; i < 100; i++) {
    accmon_zone_t middle = begin("short", 1), inner = begin("short", 1);
    usleep(5000);
    accmon_emit_zone_end(inner);
    accmon_emit_zone_end(middle);
  }
  accmon_emit_zone_end(outer);
}
