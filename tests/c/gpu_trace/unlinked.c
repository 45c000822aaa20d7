/* CUDA programs that call nothing of the monitor's. */
#include <signal.h>
#include <sys/wait.h>

#include "cases.h"
#include "device.h"

CASE(work) {
  device_start();
  device_launch("_Z5saxpyIfEviT_PS0_", 2000, 0);
  device_launch("_Z5saxpyIfEviT_PS0_", 4000, 0);
  device_copy(TO_DEVICE, 100);
  device_copy(TO_HOST, 200);
  place.device = 1, place.stream = 13;
  device_launch("f", 3000, 0);
  device_copy(WITHIN_DEVICE, 300);
  device_copy(BETWEEN_DEVICES, 400);
  device_copy(FILL, 500);
  device_alloc(DEVICE, 0x1000, 4096);
}

CASE(odd_names) {
  static char reused[16], endless[2][6000];
  device_start();
  device_launch(NULL, 1, 0);
  device_launch("_Znot mangled\x1b[2J", 1, 0);
  for (int i = 0; i < 2; i++) {
    memset(endless[i], 'k', 5000);
    endless[i][5000] = '0' + i;
    device_launch(endless[i], 1, 0);
  }
  device_launch(strcpy(reused, "first"), 1, 0);
  pause_at("first");
  device_launch(strcpy(reused, "second"), 1, 0);
}

CASE(impossible_times) {
  device_start();
  device_launch("k", 1000, 0);
  device_launch("k", 0, 0);
  device_launch("k", -5, 0);
}

/* Round R's graph has the id R % argument + 1 and R % 4 + 1 kernels, and runs R % 3 + 1 times.
 * All the records arrive after the last graph has been destroyed. */
CASE(graph_rounds) {
  static char names[2000][16];
  device_start();
  for (int round = 0; round < 2000; round++) {
    snprintf(names[round], sizeof names[round], "round %d", round);
    device_make_graph(round % atoi(arguments[0]) + 1, names[round], round % 4 + 1);
    for (int launch = 0; launch <= round % 3; launch++) device_launch_graph(FOR_EVER);
    /* The others die unannounced, as with their context. */
    if (round % 5) device_destroy_graph();
  }
  device_finish_all();
  device_wait_until_read();
}

CASE(one_graph) {
  device_start();
  device_make_graph(3, "node", 2);
  for (int launch = 0; launch < atoi(arguments[0]); launch++) device_launch_graph(0);
  device_launch("alone", 1000, 0);
  device_wait_until_read();
}

CASE(many_streams) {
  device_start();
  for (place.stream = 0; place.stream < 3000; place.stream++) device_launch("k", 1, 0);
}

CASE(memory_kinds) {
  device_start();
  device_free(0xdead);
  device_alloc(DEVICE, 0x1000, 100);
  device_alloc(ARRAY, 0x2000, 20);
  device_alloc(MANAGED, 0x3000, 3);
  device_load_module(1, 1, 2);
  device_load_module(2, 9, 0);
  device_unload_module(2);
  device_unload_module(3);
  device_alloc_without_a_call(MANAGED, 0x4100, 9);
  device_record_free(0x4100, 9);
  device_fail_to_free(0x1000);
  device_alloc(PINNED, 0x5000, 5000);
  place.device = 1, place.context = 2;
  device_alloc(DEVICE, 0x6000, 570);
  device_load_module(1, 10, 0);
  device_destroy_context();
  place.context = 3;
  device_alloc(DEVICE, 0x6000, 70);
}

/* A running kernel keeps the allocations' records back while the frees, on another thread, are known. */
CASE(frees_arrive_first) {
  device_start();
  for (int round = 0; round < 100; round++) {
    place.thread = 0;
    device_launch("k", 1000, 3);
    (*arguments ? device_alloc_without_a_call : device_alloc)(DEVICE, 0x1000 + round % 2, 64);
    place.thread = 1;
    device_free(0x1000 + round % 2);
  }
}

CASE(stream_ordered_pools) {
  device_start();
  device_pool_alloc(0x10000, 32, 10, false);
  device_pool_alloc(0x10000, 32, 20, false);
  device_pool_alloc(0x20000, 64, 64, false);
  device_pool_alloc(0x30000, 9999, 1, true);
  device_pool_alloc(0x10000, 128, 100, false);
  device_pool_destroy(0x20000);
  device_pool_trim(0x10000, 32, 20);
  device_pool_alloc(0x40000, 8, 7, false);
  for (int form = 0; form < 4; form++) device_free(POOLED_ADDRESS);
  device_pool_free(0x40000, 8, 7, 2);
}

/* The pool's memory becomes a plain block before the record of the trim can arrive. */
CASE(pool_gives_way_to_a_block) {
  device_start();
  device_launch("k", 1000, 3);
  device_pool_alloc(0x10000, 300, 300, false);
  device_pool_trim(0x10000, 0, 0);
  device_alloc(DEVICE, 0x1000, 300);
}

__attribute__((noinline)) void load_weights(void) {
  for (int block = 0; block < 10; block++) device_alloc(DEVICE, 0x1000 + block, 1000);
  device_free(0x1000);
  __asm__ volatile("");
}

__attribute__((noinline)) void make_the_rest(void) {
  device_alloc_pitched(0x2000, 100, 3);
  device_alloc(MANAGED, 0x3000, 7);
  device_alloc(ARRAY, 0x4000, 20);
  device_alloc_volume(0x5000, 3, false);
  device_alloc_volume(0x6000, 99, true);
  device_pool_alloc(0x10000, 320, 1, false);
  device_mem_create(1, 500, true, true);
  device_alloc_mipmap(0x8000, 8, 3);
  device_launch_allocating_graph(640, true);
  device_load_module(1, 1000, 0);
  __asm__ volatile("");
}

/* No record is ever delivered. */
CASE(fill_and_die) {
  device_start();
  cupti_hang_in_flush();
  load_weights();
  make_the_rest();
  device_fail_to_alloc(1, false);
  for (int attempt = 0; attempt < 3; attempt++) device_fail_to_alloc(4096, true);
  raise(SIGKILL);
}

CASE(graph_memory) {
  device_start();
  device_launch_allocating_graph(32, true);
  device_free(0);
  device_launch_allocating_graph(128, true);
  device_reclaim_graph_memory();
  device_alloc(DEVICE, 0x1000, 100);
  device_free(0x1000);
  device_launch_allocating_graph(128, true);
  device_trim_graph_memory(96);
  device_launch_allocating_graph(999, false);
}

CASE(virtual_memory) {
  device_start();
  device_mem_create(9, 9999, true, false);
  device_mem_create(8, 9999, false, true);
  /* Released while mapped, and the handle is given out again. */
  for (int i = 0; i < 3; i++) {
    device_mem_create(1, 100 << i, true, true);
    device_mem_map(1, 0x1000 * (i + 1), 0x1000);
    device_mem_release(1);
  }
  device_mem_retain(2, 0x2010);
  device_mem_unmap(0x1000, 0x2000);
  device_mem_create(3, 5, true, true);
  device_mem_release(3);
  device_destroy_context();
}

static void launch_late(void) { device_launch("late", 1000, 0); }

CASE(exit_while_running) {
  device_start();
  device_launch("slow", 1000, 2);
  atexit(launch_late);
}

CASE(exit_while_stuck) {
  device_start();
  device_launch("done", 1000, 0);
  device_launch("stuck", 1000, FOR_EVER);
  device_alloc(DEVICE, 0x1000, 64);
}

CASE(exit_while_cupti_hangs) {
  device_start();
  cupti_hang_in_flush();
  device_launch("k", 1000, FOR_EVER);
}

CASE(flood) {
  device_start();
  for (int launch = 0; launch < atoi(arguments[0]); launch++) device_launch("k", 1000, FOR_EVER);
  device_finish_all();
  device_wait_until_read();
}

CASE(cupti_gives_up) {
  device_start();
  device_launch("k", 1000, FOR_EVER);
  cupti_give_up("out of device memory");
}

CASE(forks) {
  device_start();
  device_launch("before", 1000, 2);
  if (fork() == 0) exit(0);
  int outcome;
  CHECK(wait(&outcome) > 0 && outcome == 0);
  device_launch("after", 1000, 0);
}

CASE(child_launches) {
  device_start();
  if (fork() == 0) {
    device_launch("k", 1000, 0);
    exit(0);
  }
  int outcome;
  CHECK(wait(&outcome) > 0 && outcome == 0);
}

CASE(live) {
  device_start();
  device_launch("_Z4livev", 1000, 0);
  device_alloc(DEVICE, 0x1000, 4096);
  pause_at("launched");
}
