#include "common.h"

enum { WINDOW = 10000 };
static atomic_bool stopping;

/* Block n has n bytes, and the live ones are always the latest WINDOW or one fewer. */
static void slide(const char *pool, int64_t n) {
  const void *address = AT(n % WINDOW * 4096);
  if (n > WINDOW) accmon_remote_memory_free(pool, address);
  accmon_remote_memory_alloc(pool, address, n);
}

static void *churn(void *pool) {
  for (int64_t n = WINDOW + 1; !stopping; n++) {
    slide(pool, n);
    if (n % 20 == 0) usleep(1000);
  }
  return NULL;
}

CASE(churning) {
  for (int64_t n = 1; n <= WINDOW; n++) slide("a", n), slide("b", n);
  /* Pools are replayed in order, so a viewer that has this one has all of the others. */
  accmon_remote_memory_alloc("last", AT(1), 1);
  pthread_t a = start_thread(churn, "a"), b = start_thread(churn, "b");
  pause_at("churning");
  stopping = true;
  pthread_join(a, NULL);
  pthread_join(b, NULL);
}

CASE(ten_million) {
  accmon_zone_begin(accmon_site("Main.hs", 1, "main", "whole run"), 0);
  accmon_local_memory_alloc(AT(1), 5);
  pause_at("attached");
  for (int64_t n = 1; n <= 5000000 + WINDOW / 2; n++) slide("a", n);
  pause_at("flooded");
}

/* Everything but memory events, in their largest forms. */
CASE(heavy_events) {
  static char text[4096];
  static uint32_t pixels[512 * 512];
  unsigned seed = 1;
  for (size_t i = 0; i < sizeof pixels / 4; i++) pixels[i] = rand_r(&seed);
  accmon_site_t site = accmon_site("Main.hs", 1, "main", "zone");
  accmon_zone_t outer = accmon_zone_begin(site, 0);
  pause_at("attached");
  for (int i = 0; i < 60000; i++) {
    /* Noise, so that compression does not hide it in the sockets' buffers. */
    for (size_t at = 0; at < sizeof text; at += 4) *(uint32_t *)&text[at] = (rand_r(&seed) & 0x3f3f3f3f) | 0x40404040;
    accmon_emit_message(text, sizeof text, 0);
    accmon_emit_zone_text(outer, text, sizeof text);
    accmon_emit_zone_name(accmon_zone_begin(site, i), text, sizeof text);
    accmon_emit_plot("plot", i);
    if (i % 100 == 0) accmon_emit_frame_mark(NULL), accmon_emit_frame_image(pixels, 512, 512, 0, 0), usleep(2000);
  }
  pause_at("flooded");
}
