/* Takes the place of the Tracy client that Accelerate builds under +tracy: what its module and its
 * generated kernels call goes to the runtime instead, by weak references as in profile.c. */

#include <stddef.h>
#include <stdint.h>

#define OPTIONAL __attribute__((weak))

int32_t accmon_tracy_connected(void) OPTIONAL;
uint64_t accmon_alloc_srcloc(uint32_t line, const char *file, size_t file_length, const char *function,
                             size_t function_length) OPTIONAL;
uint64_t accmon_alloc_srcloc_name(uint32_t line, const char *file, size_t file_length, const char *function,
                                  size_t function_length, const char *name, size_t name_length) OPTIONAL;
uint64_t accmon_emit_zone_begin(const void *location, int32_t active) OPTIONAL;
uint64_t accmon_emit_zone_begin_alloc(uint64_t location, int32_t active) OPTIONAL;
void accmon_emit_zone_end(uint64_t zone) OPTIONAL;
void accmon_emit_zone_text(uint64_t zone, const char *text, size_t length) OPTIONAL;
void accmon_emit_zone_name(uint64_t zone, const char *name, size_t length) OPTIONAL;
void accmon_emit_zone_color(uint64_t zone, uint32_t colour) OPTIONAL;
void accmon_emit_zone_value(uint64_t zone, uint64_t value) OPTIONAL;
void accmon_track_alloc(const char *pool, const void *ptr, int64_t bytes) OPTIONAL;
void accmon_remote_memory_free(const char *pool, const void *ptr) OPTIONAL;
void accmon_emit_message(const char *text, size_t length, uint32_t colour) OPTIONAL;
void accmon_emit_message_literal(const char *text, uint32_t colour) OPTIONAL;
void accmon_emit_message_appinfo(const char *text, size_t length) OPTIONAL;
void accmon_emit_plot(const char *name, double value) OPTIONAL;
void accmon_emit_frame_mark(const char *name) OPTIONAL;
void accmon_emit_frame_mark_start(const char *name) OPTIONAL;
void accmon_emit_frame_mark_end(const char *name) OPTIONAL;
void accmon_emit_frame_image(const void *pixels, uint16_t width, uint16_t height, uint8_t offset,
                             int32_t flip) OPTIONAL;

int32_t ___tracy_connected(void) { return accmon_tracy_connected ? accmon_tracy_connected() : 0; }

uint64_t ___tracy_alloc_srcloc(uint32_t line, const char *file, size_t file_length, const char *function,
                               size_t function_length) {
  return accmon_alloc_srcloc ? accmon_alloc_srcloc(line, file, file_length, function, function_length) : 0;
}

uint64_t ___tracy_alloc_srcloc_name(uint32_t line, const char *file, size_t file_length, const char *function,
                                    size_t function_length, const char *name, size_t name_length) {
  return accmon_alloc_srcloc_name
             ? accmon_alloc_srcloc_name(line, file, file_length, function, function_length, name, name_length)
             : 0;
}

uint64_t ___tracy_emit_zone_begin(const void *location, int32_t active) {
  return accmon_emit_zone_begin ? accmon_emit_zone_begin(location, active) : 0;
}

uint64_t ___tracy_emit_zone_begin_alloc(uint64_t location, int32_t active) {
  return accmon_emit_zone_begin_alloc ? accmon_emit_zone_begin_alloc(location, active) : 0;
}

void ___tracy_emit_zone_end(uint64_t zone) {
  if (accmon_emit_zone_end) accmon_emit_zone_end(zone);
}

void ___tracy_emit_zone_text(uint64_t zone, const char *text, size_t length) {
  if (accmon_emit_zone_text) accmon_emit_zone_text(zone, text, length);
}

void ___tracy_emit_zone_name(uint64_t zone, const char *name, size_t length) {
  if (accmon_emit_zone_name) accmon_emit_zone_name(zone, name, length);
}

void ___tracy_emit_zone_color(uint64_t zone, uint32_t colour) {
  if (accmon_emit_zone_color) accmon_emit_zone_color(zone, colour);
}

void ___tracy_emit_zone_value(uint64_t zone, uint64_t value) {
  if (accmon_emit_zone_value) accmon_emit_zone_value(zone, value);
}

void ___tracy_emit_memory_alloc_named(const void *ptr, size_t bytes, int secure, const char *pool) {
  if (accmon_track_alloc) accmon_track_alloc(pool, ptr, (int64_t)bytes);
}

void ___tracy_emit_memory_free_named(const void *ptr, int secure, const char *pool) {
  if (accmon_remote_memory_free) accmon_remote_memory_free(pool, ptr);
}

void ___tracy_emit_memory_alloc(const void *ptr, size_t bytes, int secure) {
  if (accmon_track_alloc) accmon_track_alloc("local", ptr, (int64_t)bytes);
}

void ___tracy_emit_memory_free(const void *ptr, int secure) {
  if (accmon_remote_memory_free) accmon_remote_memory_free("local", ptr);
}

void ___tracy_emit_message(const char *text, size_t length, int depth) {
  if (accmon_emit_message) accmon_emit_message(text, length, 0);
}

void ___tracy_emit_messageC(const char *text, size_t length, uint32_t colour, int depth) {
  if (accmon_emit_message) accmon_emit_message(text, length, colour);
}

void ___tracy_emit_messageL(const char *text, int depth) {
  if (accmon_emit_message_literal) accmon_emit_message_literal(text, 0);
}

void ___tracy_emit_messageLC(const char *text, uint32_t colour, int depth) {
  if (accmon_emit_message_literal) accmon_emit_message_literal(text, colour);
}

void ___tracy_emit_message_appinfo(const char *text, size_t length) {
  if (accmon_emit_message_appinfo) accmon_emit_message_appinfo(text, length);
}

void ___tracy_emit_plot(const char *name, double value) {
  if (accmon_emit_plot) accmon_emit_plot(name, value);
}

void ___tracy_emit_frame_mark(const char *name) {
  if (accmon_emit_frame_mark) accmon_emit_frame_mark(name);
}

void ___tracy_emit_frame_mark_start(const char *name) {
  if (accmon_emit_frame_mark_start) accmon_emit_frame_mark_start(name);
}

void ___tracy_emit_frame_mark_end(const char *name) {
  if (accmon_emit_frame_mark_end) accmon_emit_frame_mark_end(name);
}

void ___tracy_emit_frame_image(const void *pixels, uint16_t width, uint16_t height, uint8_t offset, int32_t flip) {
  if (accmon_emit_frame_image) accmon_emit_frame_image(pixels, width, height, offset, flip);
}
