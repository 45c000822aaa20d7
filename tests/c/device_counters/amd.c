/* AMD's back ends, on a stand-in sysfs and rocprofiler. The argument is the file of hip0's memory. */
#include <errno.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "calls.h"
#include "strict.h"

extern int rocprofiler_registrations, rocprofiler_configs_live, rocprofiler_deferred_starts;
extern int rocprofiler_hold, rocprofiler_locked;
extern long rocprofiler_events;
void fake_hsa_init(void);

static void set_used_memory(const char *text) {
  FILE *file = fopen(arguments[0], "w");
  CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

CASE(sysfs_needs_no_profiler) {
  accmon_device_t devices[4];
  OK(accmon_devices_list(devices, sizeof *devices, 4, &count, &error));
  CHECK(count == 2 && !strcmp(devices[0].model, "Fake Instinct") && !strcmp(devices[1].model, "gfx90a"));
  OK(choose("hip0", "memory_used_bytes, memory_free_bytes, gpu_busy_percent, cu_count, wave_front_size"));
  EXPECT(ACCMON_ERROR_UNKNOWN_COUNTER, choose("hip1", "power_watts"));
  OK(start());
  OK(read_now(0));
  CHECK(value(0) == 128 && value(1) == 1000 - 128 && value(2) == 42 && value(3) == 304 && value(4) == 64);
  set_used_memory("999\n");
  OK(read_now(0));
  CHECK(value(0) == 999 && value(1) == 1);
  set_used_memory("");
  OK(read_now(0));
  CHECK(lacks_value(0, ACCMON_ERROR_VENDOR, "failed") && rocprofiler_registrations == 0);
}

static int read_error;

/* Stands in for the amdgpu driver's side of a read. */
ssize_t pread64(int file, void *into, size_t bytes, off64_t at) {
  return read_error ? errno = read_error, -1 : syscall(SYS_pread64, file, into, bytes, at);
}

CASE(a_suspended_gpu_is_not_lost) {
  OK(choose("hip0", "gpu_busy_percent"));
  OK(start());
  for (int kernel = 0; kernel < 2; kernel++) {
    read_error = kernel ? EBUSY : EPERM;
    OK(read_now(0));
    CHECK(lacks_value(0, ACCMON_ERROR_UNAVAILABLE, "suspended"));
  }
  read_error = 0;
  OK(read_now(0));
  CHECK(value(0) == 42);
}

CASE(which_are_locked) {
  CHECK(listed_as("hip0", "SQ_WAVES"));
  printf("%d", rocprofiler_locked);
}

CASE(each_instance_has_a_record) {
  EXPECT(ACCMON_ERROR_COUNTERS_DISABLED, read_instances(MOST_RECORDS));
  OK(choose("hip0", "memory_used_bytes, TCC_HIT, GRBM_COUNT, twice = 2 * TCC_HIT"));
  OK(start());
  OK(read_instances(MOST_RECORDS));
  CHECK(count == 4 && instances[1].status == ACCMON_ERROR_NOT_YET && instances[1].instance == -1);
  fake_hsa_init();
  OK(wait_started());
  EXPECT(ACCMON_ERROR_SHORT_ARRAY, read_instances(4));
  CHECK(count == 19);
  OK(read_instances(19));
  CHECK(instances[0].value == 128 && instances[0].instance == -1);
  for (int i = 0; i < 16; i++) {
    const accmon_device_instance_t *hit = &instances[1 + i];
    CHECK(!strcmp(hit->counter, "TCC_HIT") && hit->tag == 7 && hit->status == ACCMON_OK);
    CHECK(hit->instance == i && hit->vendor_instance == (UINT64_C(54) << 48 | i) && hit->value == (i % 2 ? 21 : 19));
  }
  CHECK(instances[17].instance == 0 && instances[17].value == 20);
  CHECK(instances[18].instance == -1 && instances[18].value == 2 * 16 * 20);
}

CASE(which_is_hip0) {
  OK(choose("hip0", "memory_used_bytes"));
  OK(start());
  OK(read_now(0));
  printf("%g", value(0));
}

CASE(rocprofiler_begins_when_hsa_loads) {
  CHECK(listed_as("hip0", "SQ_WAVES")->kind == ACCMON_DEVICE_COUNTER_TOTAL && !listed_as("hip0", "CU_NUM"));
  CHECK(listed_as("hip0", "GPU_UTIL")->kind == ACCMON_DEVICE_COUNTER_LEVEL);
  CHECK(listed_as("hip0", "HITS_EACH")->kind == ACCMON_DEVICE_COUNTER_TOTAL);
  EXPECT(ACCMON_ERROR_UNKNOWN_COUNTER, choose("hip0", "SQ_WAVE"));
  SAYS(error.message, "did you mean SQ_WAVES?");
  OK(choose("hip0", "sq_waves, GRBM_COUNT, each = SQ_WAVES / wave_front_size"));
  OK(choose("hip1", "TCC_HIT"));
  OK(start());
  OK(read_now(0));
  CHECK(lacks_value(0, ACCMON_ERROR_NOT_YET, "runtime"));
  fake_hsa_init();
  OK(wait_started());
  OK(read_now(0));
  CHECK(value(0) == 32 * 20 && value(1) == 20 && value(2) == 10 && value(3) == 16 * 10);
  OK(stop());
  CHECK(rocprofiler_configs_live == 0);

  OK(choose("hip0", "SQ_WAVES, GRBM_COUNT, GPU_UTIL, TCC_HIT"));
  EXPECT(ACCMON_ERROR_UNAVAILABLE, start());
  SAYS(error.message, "choose fewer");
  OK(choose("hip0", ""));
  OK(start());
  OK(accmon_device_counters_wait_started(0, &error));
  OK(read_later(3));
  OK(take());
  CHECK(count == 1 && value(0) == 160 && records[0].tag == 3 && rocprofiler_registrations == 1);
}

CASE(rocprofiler_is_too_late_after_hsa) {
  fake_hsa_init();
  OK(choose("hip0", "SQ_WAVES"));
  for (int i = 0; i < 2; i++) EXPECT(ACCMON_ERROR_UNAVAILABLE, start());
  SAYS(error.message, "before the first HIP call");
  CHECK(state() == ACCMON_COUNTERS_DISABLED && rocprofiler_configs_live == 0);
}

CASE(rocprofiler_is_another_tools) {
  EXPECT(ACCMON_ERROR_UNKNOWN_COUNTER, choose("hip0", "SQ_WAVES"));
  SAYS(error.message, "another tool");
  OK(choose("hip0", "memory_used_bytes"));
}

/* With a second argument, HSA starts first. */
CASE(counts_waves) {
  if (arguments[1]) fake_hsa_init();
  OK(choose("hip0", "SQ_WAVES"));
  if (!arguments[1]) fake_hsa_init();
  OK(start());
  OK(read_now(0));
  CHECK(value(0) == 32 * 20);
}

CASE(a_child_forked_during_a_read_can_exit) {
  OK(choose("hip0", "SQ_WAVES"));
  fake_hsa_init();
  OK(start());
  STORE(rocprofiler_hold, 1);
  OK(read_later(0));
  while (LOAD(rocprofiler_hold) != 2) usleep(500);
  if (fork() == 0) exit(0);
  int status;
  CHECK(wait(&status) > 0 && status == 0);
  STORE(rocprofiler_hold, 0);
}

/* Prints whether rocprofiler was registered before main. */
CASE(sampled) {
  accmon_emit_remote_gc();
  printf("%d", LOAD(rocprofiler_registrations));
  if (!rocprofiler_registrations) return;
  while (!LOAD(rocprofiler_deferred_starts)) usleep(500);
  fake_hsa_init();
  STORE(rocprofiler_events, 50);
}
