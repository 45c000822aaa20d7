/* Sysman, on the stand-in for the Level Zero loader. */
#include "calls.h"

extern uint64_t sysman_traffic;

CASE(tiles_are_added_up) {
  const double gib = 1 << 30;
  accmon_device_t devices[4];
  OK(accmon_devices_list(devices, sizeof *devices, 4, &count, &error));
  CHECK(count == 2 && !strcmp(devices[0].model, "Fake Max") && !strcmp(devices[1].name, "ze1"));
  OK(choose("ze0", "memory_total_bytes, memory_used_bytes, memory_free_bytes, dram_read_bytes, dram_write_bytes"));
  OK(choose("ze1", "memory_used_bytes, dram_read_bytes"));
  OK(start());
  sysman_traffic += 500;
  OK(read_now(0));
  CHECK(value(0) == 128 * gib && value(1) == 48 * gib && value(2) == 80 * gib);
  CHECK(value(3) == 1000 && value(4) == 500);
  CHECK(lacks_value(5, ACCMON_ERROR_UNAVAILABLE, "no memory of its own") && !listed_as("ze1", "memory_total_bytes"));
  CHECK(lacks_value(6, ACCMON_ERROR_UNAVAILABLE, "CAP_PERFMON"));
  OK(read_instances(MOST_RECORDS));
  CHECK(count == 11 && instances[0].instance == -1 && instances[10].instance == -1);
  CHECK(instances[1].value == 16 * gib && instances[2].value == 32 * gib && instances[2].instance == 1);
  CHECK(instances[5].value == 500 && instances[6].value == 500);
  sysman_traffic -= 100;
  OK(read_now(0));
  CHECK(lacks_value(3, ACCMON_ERROR_UNAVAILABLE, "overflowed"));
}

CASE(print_used) {
  OK(choose("ze0", "memory_used_bytes, memory_free_bytes"));
  OK(start());
  OK(read_now(0));
  CHECK(records[0].status == records[1].status);
  printf("%g %s", records[0].value, records[0].cause);
}

/* Prints why there is no device. */
CASE(no_device) {
  EXPECT(ACCMON_ERROR_UNAVAILABLE, choose("ze0", "memory_used_bytes"));
  puts(error.message);
  EXPECT(ACCMON_ERROR_UNAVAILABLE, accmon_devices_list(NULL, 0, 0, &count, &error));
  CHECK(count == 0);
}
