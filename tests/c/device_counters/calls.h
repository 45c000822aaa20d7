/* The counting service's calls, shortened for tests. */
#ifndef CALLS_H
#define CALLS_H

#include <math.h>
#include <time.h>

#include "cases.h"

#define MOST_RECORDS 64
#define PATIENCE_MS 100000

static __thread accmon_error_t error = {sizeof(accmon_error_t), 0, 0, ""};
static __thread accmon_device_record_t records[MOST_RECORDS];
static __thread size_t count, offset;

#define EXPECT(wanted, call)                                              \
  do {                                                                    \
    accmon_status_t got = (call);                                         \
    if (got != (wanted)) fprintf(stderr, "%d: %s\n", got, error.message); \
    CHECK(got == (wanted));                                               \
  } while (0)
#define OK(call) EXPECT(ACCMON_OK, call)
#define SAYS(text, part)                                             \
  do {                                                               \
    if (!strstr(text, part)) fprintf(stderr, "it says: %s\n", text); \
    CHECK(strstr(text, part));                                       \
  } while (0)

static inline accmon_status_t choose(const char *device, const char *set) {
  return accmon_device_counters_choose(device, set, &offset, &error);
}
static inline accmon_status_t start(void) { return accmon_device_counters_start(&error); }
static inline accmon_status_t stop(void) { return accmon_device_counters_stop(&error); }
static inline accmon_status_t finalise(void) { return accmon_device_counters_finalise(&error); }
static inline accmon_counters_state_t state(void) { return accmon_device_counters_state(); }
static inline accmon_status_t wait_started(void) { return accmon_device_counters_wait_started(PATIENCE_MS, &error); }
static inline accmon_status_t read_now(uint64_t tag) {
  return accmon_device_counters_read(tag, records, sizeof *records, MOST_RECORDS, &count, &error);
}
static inline accmon_status_t read_later(uint64_t tag) { return accmon_device_counters_read_async(tag, &error); }
static inline accmon_status_t take(void) {
  return accmon_device_counters_take(PATIENCE_MS, records, sizeof *records, MOST_RECORDS, &count, &error);
}

static __thread accmon_device_instance_t instances[MOST_RECORDS];

static inline accmon_status_t read_instances(size_t room) {
  return accmon_device_counters_read_instances(7, instances, sizeof *instances, room, &count, &error);
}

/* The value of a record of the latest read, which must have one. */
static inline double value(size_t place) {
  CHECK(place < count);
  if (records[place].status) fprintf(stderr, "%s: %s\n", records[place].counter, records[place].cause);
  CHECK(records[place].status == ACCMON_OK && !*records[place].cause);
  return records[place].value;
}

static inline bool lacks_value(size_t place, accmon_status_t status, const char *cause) {
  return place < count && records[place].status == status && isnan(records[place].value) &&
         strstr(records[place].cause, cause);
}

static accmon_device_counter_t listed[4096];
static size_t listed_count;

/* Lists a device's counters, and gives the one with this name, if there is one. */
static inline const accmon_device_counter_t *listed_as(const char *device, const char *name) {
  OK(accmon_device_counters_list(device, listed, sizeof *listed, 4096, &listed_count, &error));
  for (size_t i = 0; i < listed_count; i++)
    if (strcmp(listed[i].name, name) == 0) return &listed[i];
  return NULL;
}

static inline double seconds_on(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

#endif
