/* The service as a program uses it, on the stand-in for NVIDIA's libraries. */
#include <pthread.h>
#include <sys/wait.h>

#include "calls.h"
#include "fake_nvidia.h"

#define UNTIL(condition) \
  while (!(condition)) usleep(500)

CASE(listing) {
  accmon_device_t devices[2];
  EXPECT(ACCMON_ERROR_SHORT_ARRAY, accmon_devices_list(NULL, 0, 0, &count, &error));
  CHECK(count == 2);
  OK(accmon_devices_list(devices, sizeof *devices, 2, &count, &error));
  CHECK(!strcmp(devices[1].name, "cuda1") && !strcmp(devices[1].model, "Fake 1"));
  const accmon_device_counter_t *counter = listed_as("cuda0", "sm_count");
  CHECK(counter->kind == ACCMON_DEVICE_COUNTER_CONSTANT && counter->value == 132);
  CHECK(listed_as("cuda1", "sm_count")->value == 108);
  counter = listed_as("cuda0", "energy_joules");
  CHECK(counter->kind == ACCMON_DEVICE_COUNTER_TOTAL && !strcmp(counter->back_end, "NVML") && *counter->description);
  CHECK(listed_as("cuda0", "memory_used_percent")->kind == ACCMON_DEVICE_COUNTER_DERIVED);
  CHECK(listed_as("cuda0", "sm_busy_percent") && !listed_as("cuda1", "sm_busy_percent"));
  CHECK(!listed_as("cuda0", "dram__bytes_read.sum"));
  fake_cuda_init();
  CHECK(listed_as("cuda0", "dram__bytes_read.sum") && nvidia.hosts_live == 0);
}

CASE(every_device_has_its_own_set_and_records_carry_the_tag) {
  OK(choose("cuda1", "gpu_busy_percent"));
  OK(choose(" CUDA0 ", "\xef\xbb\xbfPower_Watts,\r\n each = power_watts / sm_count, -each*2, memory_used_percent,"));
  OK(start());
  OK(read_now(UINT64_MAX));
  CHECK(count == 5 && value(0) == 71 && value(1) == 250.5 && value(2) == 250.5 / 132);
  CHECK(value(3) == -250.5 / 132 * 2 && value(4) == 25);
  const char *names[] = {"gpu_busy_percent", "power_watts", "each", "-each*2", "memory_used_percent"};
  for (int i = 0; i < 5; i++) {
    CHECK(!strcmp(records[i].device, i ? "cuda0" : "cuda1") && !strcmp(records[i].counter, names[i]));
    CHECK(records[i].tag == UINT64_MAX && records[i].time_ns / 1e9 <= seconds_on(CLOCK_MONOTONIC));
  }
  CHECK(nvidia.power_reads == 1);
  OK(stop());
  OK(choose("cuda0", NULL));
  OK(choose("cuda1", "sm_clock_mhz"));
  OK(start());
  OK(read_now(0));
  CHECK(count == 1 && value(0) == 1401 && nvidia.power_reads == 1);
}

CASE(constants_alone_never_touch_the_hardware) {
  OK(choose("cuda0", "sm_count, cores_each = core_count / sm_count, max_sm_clock_mhz, memory_total_bytes"));
  long calls = nvidia.calls;
  OK(start());
  OK(wait_started());
  OK(read_now(0));
  CHECK(value(0) == 132 && value(1) == 128 && value(2) == 1900 && value(3) == 80. * (1 << 30));
  OK(read_later(1));
  OK(take());
  OK(stop());
  CHECK(count == 4 && nvidia.calls == calls);
}

CASE(mistakes_are_pointed_at_and_keep_the_old_set) {
  OK(choose("cuda0", "sm_count"));
  CHECK(offset == SIZE_MAX);
  EXPECT(ACCMON_ERROR_UNKNOWN_COUNTER, choose("cuda0", "sm_count, x = 2 * powr_watts"));
  SAYS(error.message,
       "cuda0 has no counter powr_watts (did you mean power_watts?), at column 19: sm_count, x = 2 * >>>powr_watts");
  CHECK(offset == 18);
  EXPECT(ACCMON_ERROR_BAD_EXPRESSION, choose("cuda0", "x = (1 + \x1b"));
  SAYS(error.message, "(1 + >>>\\u{1b}");
  EXPECT(ACCMON_ERROR_BAD_EXPRESSION, choose("cuda0", "sm_count, SM_COUNT"));
  CHECK(offset == 10);
  EXPECT(ACCMON_ERROR_BAD_EXPRESSION, choose("cuda0", "power_watts = 1"));
  EXPECT(ACCMON_ERROR_UNKNOWN_COUNTER, choose("cuda0", "x = x + 1"));
  EXPECT(ACCMON_ERROR_OVER_LIMIT, choose("cuda0", "a=1+1+1+1, b=a*a*a*a, c=b*b*b*b, d=c*c*c*c"));
  CHECK(offset == 33);
  EXPECT(ACCMON_ERROR_UNKNOWN_DEVICE, choose("cuda2", "sm_count"));
  SAYS(error.message, "cuda0, cuda1");
  EXPECT(ACCMON_ERROR_UNKNOWN_DEVICE, choose("gpu0", "sm_count"));
  EXPECT(ACCMON_ERROR_BAD_ARGUMENT, choose(NULL, "sm_count"));
  EXPECT(ACCMON_ERROR_OVER_LIMIT, choose("cuda0", memset(calloc(1, 1 << 20), '(', (1 << 20) - 1)));
  OK(start());
  OK(read_now(0));
  CHECK(count == 1 && value(0) == 132);
}

CASE(arrays_of_any_length_and_version_are_respected) {
  OK(choose("cuda0", "power_watts, sm_count"));
  OK(start());
  EXPECT(ACCMON_ERROR_SHORT_ARRAY, accmon_device_counters_read(0, records, sizeof *records, 1, &count, &error));
  CHECK(count == 2 && nvidia.power_reads == 0);
  EXPECT(ACCMON_ERROR_BAD_ARGUMENT, accmon_device_counters_read(0, NULL, sizeof *records, 2, &count, &error));
  struct {
    const char *device, *counter;
    uint64_t tag;
  } older[3] = {[2].tag = 99};
  OK(accmon_device_counters_read(5, (void *)older, sizeof *older, 2, NULL, NULL));
  CHECK(!strcmp(older[1].counter, "sm_count") && older[1].tag == 5 && !older[2].device && older[2].tag == 99);
  struct {
    accmon_device_record_t known;
    uint64_t added;
  } newer[2] = {[1].added = 99};
  OK(accmon_device_counters_read(5, (void *)newer, sizeof *newer, 2, NULL, NULL));
  CHECK(newer[1].known.value == 132 && newer[1].added == 0);
}

static void *read_on_a_thread(void *unused) {
  OK(read_now(1));
  CHECK(value(0) == 3 * 1024);
  return unused;
}

static pthread_t in_a_slow_read(void) {
  pthread_t reader;
  STORE(nvidia.hold_pcie, 1);
  CHECK(!pthread_create(&reader, NULL, read_on_a_thread, NULL));
  UNTIL(LOAD(nvidia.in_pcie));
  return reader;
}

static void *release_once_in(void *wanted) {
  UNTIL(state() == (intptr_t)wanted);
  usleep(20000);
  STORE(nvidia.hold_pcie, 0);
  return NULL;
}

static void release_the_read_once_in(accmon_counters_state_t wanted) {
  pthread_t releaser;
  CHECK(!pthread_create(&releaser, NULL, release_once_in, (void *)(intptr_t)wanted));
}

CASE(each_wrong_state_has_its_own_error) {
  CHECK(state() == ACCMON_COUNTERS_DISABLED);
  EXPECT(ACCMON_ERROR_COUNTERS_DISABLED, read_now(0));
  EXPECT(ACCMON_ERROR_COUNTERS_DISABLED, read_later(0));
  EXPECT(ACCMON_ERROR_COUNTERS_DISABLED, wait_started());
  OK(stop());
  OK(choose("cuda0", "pcie_sent_bytes_per_second"));
  OK(start());
  CHECK(state() == ACCMON_COUNTERS_ENABLED);
  EXPECT(ACCMON_ERROR_COUNTERS_ENABLED, start());
  EXPECT(ACCMON_ERROR_COUNTERS_ENABLED, choose("cuda0", ""));

  pthread_t reader = in_a_slow_read();
  CHECK(state() == ACCMON_COUNTERS_LOCKED);
  EXPECT(ACCMON_ERROR_COUNTERS_LOCKED, read_now(0));
  EXPECT(ACCMON_ERROR_COUNTERS_LOCKED, read_later(0));
  EXPECT(ACCMON_ERROR_COUNTERS_LOCKED, start());
  EXPECT(ACCMON_ERROR_COUNTERS_LOCKED, stop());
  OK(accmon_device_counters_wait_started(0, &error));
  STORE(nvidia.hold_pcie, 0);
  pthread_join(reader, NULL);
  OK(stop());
  OK(stop());

  OK(start());
  reader = in_a_slow_read();
  release_the_read_once_in(ACCMON_COUNTERS_EXITED);
  OK(finalise());
  CHECK(!LOAD(nvidia.in_pcie) && state() == ACCMON_COUNTERS_EXITED);
  pthread_join(reader, NULL);
  accmon_status_t (*calls[])(void) = {start, stop, take, wait_started, finalise};
  for (int i = 0; i < 5; i++) EXPECT(ACCMON_ERROR_COUNTERS_EXITED, calls[i]());
  EXPECT(ACCMON_ERROR_COUNTERS_EXITED, read_now(0));
  EXPECT(ACCMON_ERROR_COUNTERS_EXITED, read_later(0));
  EXPECT(ACCMON_ERROR_COUNTERS_EXITED, choose("cuda0", ""));
  EXPECT(ACCMON_ERROR_COUNTERS_EXITED, accmon_devices_list(NULL, 0, 0, NULL, &error));
}

/* The first read is under way when the stop comes; those behind it may have been made or not. */
CASE(stop_races_asynchronous_reads) {
  OK(choose("cuda0", "pcie_received_bytes_per_second, power_watts"));
  OK(start());
  STORE(nvidia.hold_pcie, 1);
  OK(read_later(0));
  UNTIL(LOAD(nvidia.in_pcie));
  for (int tag = 1; tag < 30; tag++) OK(read_later(tag));
  release_the_read_once_in(ACCMON_COUNTERS_LOCKED);
  OK(stop());
  long reads = nvidia.power_reads;
  OK(take());
  CHECK(count == 60 && reads >= 1);
  for (long i = 0; i < 60; i++) {
    CHECK(records[i].tag == (uint64_t)i / 2);
    CHECK(i / 2 < reads ? value(i) == (i % 2 ? 250.5 : 5 * 1024)
                        : lacks_value(i, ACCMON_ERROR_READ_CANCELLED, "stopped"));
  }
  OK(take());
  CHECK(count == 0 && nvidia.power_reads == reads);
  printf("%ld", 60 - 2 * reads);
}

CASE(a_full_buffer_refuses_reads_and_loses_none) {
  OK(choose("cuda0", "sm_count, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15"));
  OK(start());
  uint64_t asked = 0, taken = 0;
  while (read_later(asked) == ACCMON_OK) asked++;
  CHECK(error.status == ACCMON_ERROR_BUFFER_FULL && asked == 1024);
  do {
    OK(take());
    for (size_t i = 0; i < count; i++) CHECK(records[i].tag == taken++ / 16 && value(i) > 0);
  } while (count);
  CHECK(taken == asked * 16);
  OK(read_later(0));
}

static __thread long allocations;

#define COUNTED(function, parameters, arguments) \
  void *__libc_##function parameters;            \
  void *function parameters { return allocations++, __libc_##function arguments; }
COUNTED(malloc, (size_t size), (size))
COUNTED(calloc, (size_t many, size_t size), (many, size))
COUNTED(realloc, (void *old, size_t size), (old, size))

CASE(synchronous_reads_do_not_allocate) {
  fake_cuda_init();
  OK(choose("cuda0", "power_watts, sm_busy_percent, rate(energy_joules), 1 / 0, dram_read_bytes, sm_count"));
  OK(choose("cuda1", "temperature_celsius, memory_used_percent"));
  OK(start());
  CHECK(allocations > 0);
  allocations = 0;
  for (int i = 0; i < 12; i++) {
    STORE(nvidia.power_status, i % 3 ? 0 : 15);
    OK(read_now(i));
    usleep(10000);
  }
  CHECK(value(1) == 88);
  EXPECT(ACCMON_ERROR_SHORT_ARRAY, accmon_device_counters_read(0, NULL, 0, 0, &count, &error));
  CHECK(allocations == 0);
}

CASE(a_forked_child_is_refused_and_exits) {
  OK(choose("cuda0", "pcie_sent_bytes_per_second"));
  OK(start());
  pthread_t reader = in_a_slow_read();
  if (fork() == 0) {
    EXPECT(ACCMON_ERROR_COUNTERS_EXITED, read_now(0));
    SAYS(error.message, "fork");
    exit(0);
  }
  int status;
  CHECK(wait(&status) > 0 && status == 0);
  STORE(nvidia.hold_pcie, 0);
  pthread_join(reader, NULL);
}

CASE(exit_does_not_wait_for_a_read_that_hangs) {
  OK(choose("cuda0", "pcie_sent_bytes_per_second"));
  OK(start());
  STORE(nvidia.hold_pcie, 1);
  for (int tag = 0; tag < 4; tag++) OK(read_later(tag));
  UNTIL(LOAD(nvidia.in_pcie));
}
