/* NVML, PM sampling and the sampler, on the stand-in for NVIDIA's libraries. */
#include <dirent.h>

#include "calls.h"
#include "fake_nvidia.h"

#define UNTIL(condition) \
  while (!(condition)) usleep(500)

CASE(nvml_units) {
  OK(choose("cuda0",
            "memory_busy_percent, memory_used_bytes, memory_free_bytes, temperature_celsius,"
            "memory_clock_mhz, max_memory_clock_mhz, memory_bus_bits, energy_joules, rate(energy_joules)"));
  OK(start());
  OK(read_now(0));
  double expected[] = {30, 20. * (1 << 30), 59. * (1 << 30), 55, 2600, 3100, 5120, 1.5};
  for (int i = 0; i < 8; i++) CHECK(value(i) == expected[i]);
  CHECK(lacks_value(8, ACCMON_ERROR_NOT_YET, "interval"));
  uint64_t then = records[8].time_ns;
  OK(read_now(0));
  CHECK(value(7) == 3 && value(8) == 1.5e9 / (records[8].time_ns - then));
}

/* The stand-in ends the process if it is asked about a short window. */
CASE(gpm_waits_for_a_whole_window) {
  OK(choose("cuda0",
            "engine_busy_percent, sm_busy_percent, sm_occupancy_percent, integer_busy_percent,"
            "tensor_busy_percent, dram_bandwidth_percent, fp32_busy_percent, fp16_busy_percent,"
            "nvlink_received_bytes_per_second, nvlink_sent_bytes_per_second, fp64_busy_percent"));
  OK(start());
  do OK(read_now(0));
  while (lacks_value(0, ACCMON_ERROR_NOT_YET, "interval") && !usleep(1000));
  for (int round = 0; round < 3; round++, usleep(60000)) {
    double expected[] = {99, 88, 77, 66, 55, 44, 32, 16, 2 << 20};
    for (int i = 0; i < 9; i++) CHECK(value(i) == expected[i]);
    CHECK(lacks_value(9, ACCMON_ERROR_UNAVAILABLE, "not provide") && lacks_value(10, ACCMON_ERROR_VENDOR, "failed"));
    OK(read_now(0));
  }
  OK(stop());
  CHECK(nvidia.gpm_samples_live == 0);
}

CASE(a_counter_without_a_value_spoils_only_what_uses_it) {
  OK(choose("cuda0", "power_watts, max(power_watts, 1), sm_clock_mhz, min(1, 1 / (sm_count - 132))"));
  OK(start());
  nvidia.power_status = 4;
  OK(read_now(0));
  CHECK(lacks_value(0, ACCMON_ERROR_UNAVAILABLE, "run as root") && records[0].vendor_code == 4);
  CHECK(lacks_value(1, ACCMON_ERROR_UNAVAILABLE, "permission") && value(2) == 1400);
  CHECK(lacks_value(3, ACCMON_ERROR_UNAVAILABLE, "zero"));
  nvidia.power_status = 15;
  OK(read_now(0));
  CHECK(lacks_value(0, ACCMON_ERROR_VENDOR, "no longer"));
  nvidia.power_status = 0;
  OK(read_now(0));
  CHECK(value(1) == 250.5);
}

/* Prints the power of cuda0, which tells the GPUs apart. */
CASE(which_is_cuda0) {
  if (asked("cuda_reversed")) fake_cuda_init();
  OK(choose("cuda0", "power_watts"));
  OK(start());
  OK(read_now(0));
  printf("%g", value(0));
}

CASE(pm_sampling_adds_up_every_sample_of_the_right_device) {
  OK(choose("cuda0", "dram_read_bytes, dram_write_bytes, 100 * sm_active_cycles / sm_elapsed_cycles"));
  OK(choose("cuda1", "DRAM__bytes_read.sum"));
  fake_cuda_init();
  for (int run = 0; run < 2; run++) {
    OK(start());
    int first = asked("cuda_reversed");
    for (int i = 1; i <= 3; i++) {
      ADD(nvidia.traffic[first], 1000), ADD(nvidia.traffic[!first], 10);
      OK(read_now(0));
      CHECK(value(0) == 1000 * i && value(1) == 500 * i && value(2) == 25 && value(3) == 10 * i);
    }
    OK(stop());
    CHECK(nvidia.samplers_live == 0 && nvidia.hosts_live == 0);
  }
}

CASE(pm_sampling_is_emptied_between_reads_and_admits_an_overflow) {
  fake_cuda_init();
  OK(choose("cuda0", "dram_read_bytes"));
  OK(start());
  STORE(nvidia.backlog, 1000);
  UNTIL(LOAD(nvidia.backlog) == 0);
  OK(read_now(0));
  CHECK(value(0) == 2000);
  STORE(nvidia.overflow, 1);
  for (int i = 0; i < 2; i++) {
    OK(read_now(0));
    CHECK(lacks_value(0, ACCMON_ERROR_UNAVAILABLE, "overflowed"));
  }
  OK(stop());
  OK(start());
  OK(read_now(0));
  CHECK(value(0) == 0);
}

CASE(a_start_before_cuda_takes_effect_when_it_loads) {
  OK(choose("cuda0", "dram_read_bytes, power_watts"));
  OK(start());
  EXPECT(ACCMON_ERROR_TIMEOUT, accmon_device_counters_wait_started(30, &error));
  OK(read_now(0));
  CHECK(lacks_value(0, ACCMON_ERROR_NOT_YET, "runtime") && value(1) == 250.5);
  fake_cuda_init();
  UNTIL(LOAD(nvidia.samplers_live));
  OK(wait_started());
  ADD(nvidia.traffic[0], 64);
  OK(read_now(0));
  CHECK(value(0) == 64);
}

CASE(a_stop_withdraws_a_deferred_start) {
  OK(choose("cuda0", "dram_read_bytes"));
  OK(start());
  OK(stop());
  fake_cuda_init();
  usleep(50000);
  CHECK(state() == ACCMON_COUNTERS_DISABLED && !LOAD(nvidia.samplers_live));
}

CASE(a_deferred_start_that_fails_leaves_it_disabled) {
  OK(choose("cuda0", "sm_busy_percent, dram__bytes_raed.sum"));
  OK(start());
  fake_cuda_init();
  EXPECT(ACCMON_ERROR_UNKNOWN_COUNTER, wait_started());
  SAYS(error.message, "dram__bytes_raed.sum");
  CHECK(state() == ACCMON_COUNTERS_DISABLED && nvidia.gpm_samples_live == 0);
  EXPECT(ACCMON_ERROR_UNKNOWN_COUNTER, choose("cuda0", "sm_busy_percent, dram__bytes_raed.sum"));
  SAYS(error.message, "did you mean dram__bytes_read.sum?");
}

/* Prints the status and the message. */
CASE(a_failed_start_leaves_it_disabled) {
  fake_cuda_init();
  OK(choose("cuda0", "sm_busy_percent"));
  OK(choose("cuda1", arguments[0]));
  accmon_status_t status = start();
  printf("%d %s", status, error.message);
  CHECK(state() == ACCMON_COUNTERS_DISABLED);
  CHECK(!nvidia.gpm_samples_live && !nvidia.samplers_live && !nvidia.hosts_live);
  OK(choose("cuda1", ""));
  OK(start());
}

CASE(nothing_happens_unasked) {
  accmon_emit_remote_gc();
  int entries = 0;
  for (DIR *threads = opendir("/proc/self/task"); readdir(threads);) entries++;
  CHECK(entries == 3 && nvidia.calls == 0);
}

CASE(nothing) { accmon_emit_remote_gc(); }

/* Both GPUs' power is read on each turn. */
static void wait_for_turns(int turns) {
  long wanted = LOAD(nvidia.power_reads) + 2 * turns + 2;
  UNTIL(LOAD(nvidia.power_reads) >= wanted);
}

CASE(sampled) {
  wait_for_turns(1);
  pause_at("sampled");
  wait_for_turns(3);
}

CASE(sampled_while_a_slow_counter_hangs) {
  STORE(nvidia.hold_pcie, 1);
  UNTIL(LOAD(nvidia.in_pcie));
  usleep(20000);
  wait_for_turns(20);
  STORE(nvidia.hold_pcie, 0);
  UNTIL(!LOAD(nvidia.in_pcie));
}

/* The traffic comes just before the exit, so only a last sample can show it. */
CASE(sampled_once_cuda_loads) {
  UNTIL(LOAD(nvidia.power_reads));
  fake_cuda_init();
  UNTIL(LOAD(nvidia.samplers_live));
  OK(choose("cuda0", "dram_read_bytes"));
  EXPECT(ACCMON_ERROR_UNAVAILABLE, start());
  SAYS(error.message, "another profiler");
  ADD(nvidia.traffic[0], 4096);
}

/* With an argument it is the service that starts, and otherwise the sampler. */
CASE(exit_during_the_set_up) {
  if (arguments[0]) {
    OK(choose("cuda0", arguments[0]));
    OK(start());
  }
  fake_cuda_init();
  UNTIL(LOAD(nvidia.in_set_up));
}
