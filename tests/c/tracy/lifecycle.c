#include <arpa/inet.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "common.h"

CASE(idle) {
  accmon_remote_memory_alloc("gpu0", AT(1), 5);
  printf("connected %d\n", accmon_tracy_connected());
  pause_at("running");
}

CASE(refused_start) { CHECK(!accmon_tracy_start()); }

static void at_exit(void) { accmon_remote_memory_alloc("gpu0", AT(0), 1000000); }

CASE(burst_then_exit) {
  atexit(at_exit);
  for (int i = 1; i <= 200000; i++) accmon_remote_memory_alloc("gpu0", AT(i), 1);
  exit(0);
}

static void *emit(void *pause_microseconds) {
  accmon_site_t site = accmon_site("Main.hs", 1, "main", "busy");
  for (;;) {
    accmon_zone_t zone = accmon_zone_begin(site, 0);
    accmon_remote_memory_alloc("busy", &zone, 1);
    accmon_remote_memory_free("busy", &zone);
    accmon_emit_zone_end(zone);
    if (pause_microseconds) usleep((uintptr_t)pause_microseconds);
  }
  return NULL;
}

CASE(exit_while_emitting) {
  accmon_remote_memory_alloc("gpu0", AT(1), 5);
  start_thread(emit, NULL);
  start_thread(emit, NULL);
  usleep(100 * 1000);
}

static void expect_success(pid_t child) {
  int status;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void fork_children(int count) {
  for (int i = 0; i < count; i++) {
    pid_t child = fork();
    if (child == 0) {
      accmon_remote_memory_alloc("child", AT(1), 1);
      accmon_remote_memory_free("gpu0", AT(1));
      accmon_emit_message_literal("child", 0);
      CHECK(!accmon_tracy_connected() && !accmon_tracy_start());
      exit(0);
    }
    expect_success(child);
  }
}

/* Forks all through Tracy's start-up, and then while another thread emits. */
CASE(forks) {
  accmon_remote_memory_alloc("gpu0", AT(1), 5);
  while (!accmon_tracy_connected()) fork_children(1);
  start_thread(emit, AT(50));
  fork_children(100);
  accmon_remote_memory_alloc("gpu0", AT(2), 6);
}

/* The parent dies without its exit hook, and the child lives on. */
CASE(orphan) {
  pause_at("attached");
  if (fork() != 0) _exit(0);
  pause_at("orphaned");
}

/* Lists the descriptors that another program inherits. */
CASE(spawns) {
  pid_t child;
  char *command[] = {"ls", "/proc/self/fd", NULL};
  CHECK(posix_spawnp(&child, "ls", NULL, NULL, command, environ) == 0);
  expect_success(child);
}

CASE(closed_stderr) {
  close(STDERR_FILENO);
  CHECK(accmon_tracy_start());
  wait_for_viewer(true);
  for (int i = 0; i < 1000; i++) {
    accmon_remote_memory_free("gpu0", AT(0));
    fputs("noise\n", stderr);
    accmon_remote_memory_alloc("gpu0", AT(1 + i), 1);
  }
}

CASE(memory_cap) {
  struct rlimit before, none;
  CHECK(getrlimit(RLIMIT_AS, &before) == 0);
  none = (struct rlimit){1, before.rlim_max};
  accmon_site_t site = accmon_site("Main.hs", 1, "main", "capped");
  accmon_remote_memory_alloc("gpu0", AT(1), 5);
  linger();
  CHECK(setrlimit(RLIMIT_AS, &none) == 0);
  for (int i = 0; i < 50000; i++) {
    accmon_emit_zone_end(accmon_zone_begin(site, i));
    accmon_emit_message_literal("under the cap", 0);
    accmon_memcpy_to_remote(1);
  }
  linger();
  CHECK(setrlimit(RLIMIT_AS, &before) == 0);
}

/* Its own server has Tracy's port, at another address, and a child must keep that. */
CASE(same_port_elsewhere) {
  struct sockaddr_in own = {.sin_family = AF_INET, .sin_port = htons(atoi(getenv("TRACY_PORT")))};
  own.sin_addr.s_addr = inet_addr("127.0.0.2");
  int server = socket(AF_INET, SOCK_STREAM, 0);
  CHECK(bind(server, (struct sockaddr *)&own, sizeof own) == 0 && listen(server, 1) == 0);
  CHECK(accmon_tracy_start());
  pid_t child = fork();
  if (child == 0) _exit(listen(server, 1) != 0);
  expect_success(child);
}
