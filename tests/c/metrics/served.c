/* Programs that are scraped. */
#include <arpa/inet.h>
#include <stdatomic.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "cases.h"

/* Every number on the page is a multiple of the argument. */
CASE(workload) {
  int64_t n = atoi(arguments[0]);
  accmon_local_memory_alloc(AT(1), 11 * n);
  accmon_remote_memory_alloc("gpu0", AT(1), 100 * n);
  accmon_remote_memory_alloc("gpu0", AT(2), 30 * n);
  accmon_remote_memory_evict("gpu0", AT(2), 30 * n);
  accmon_pool_alloc(accmon_pool_nursery(accmon_pool("gpu0")), AT(3), 20 * n);
  accmon_pool_set_driver_bytes(accmon_pool("gpu0"), 500 * n);
  accmon_remote_memory_alloc("a\"} 1\n\\b\xff", AT(1), 7 * n);
  accmon_memcpy_to_remote(13 * n);
  accmon_memcpy_from_remote(5 * n);
  for (int i = 0; i < 2 * n; i++) accmon_emit_remote_gc();
  for (int i = 0; i < 3 * n; i++) accmon_remote_memory_free("gpu0", AT(9));
  pause_at("filled");
  accmon_remote_memory_free("gpu0", AT(1));
  __num_remote_gcs = 77;
  pause_at("freed");
}

static atomic_bool stopping;

static void *churn(void *unused) {
  while (!stopping) {
    accmon_remote_memory_alloc("churn", AT(1), 1);
    accmon_remote_memory_free("churn", AT(1));
    usleep(100);
  }
  return unused;
}

/* Its page is larger than the sockets' buffers, so a client that does not read holds it up. */
CASE(large_page) {
  for (int i = 0; i < 200; i++) {
    char name[4000];
    snprintf(name, sizeof name, "%03990d", i);
    accmon_track_alloc(name, AT(1), 1);
  }
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, churn, NULL) == 0);
  pause_at("churning");
  stopping = true;
  pthread_join(thread, NULL);
}

CASE(forks) {
  accmon_local_memory_alloc(AT(1), 1);
  pause_at("ready");
  for (int i = 0; i < 200; i++) {
    pid_t child = fork();
    if (child == 0) {
      accmon_local_memory_alloc(AT(2), 1000);
      exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
  }
  pause_at("forked");
}

/* The parent dies without its exit hook, and the child lives on. */
CASE(orphan) {
  accmon_local_memory_alloc(AT(1), 1);
  if (fork() != 0) _exit(0);
  pause_at("orphaned");
}

/* Closes every descriptor, as a daemon does, and listens on one of their numbers. */
CASE(daemon_with_own_port) {
  accmon_local_memory_alloc(AT(1), 1);
  pause_at("ready");
  closefrom(3);
  int listener = socket(AF_INET, SOCK_STREAM, 0);
  struct sockaddr_in address = {AF_INET, htons(atoi(arguments[0])), {htonl(INADDR_LOOPBACK)}, {0}};
  CHECK(bind(listener, (struct sockaddr *)&address, sizeof address) == 0 && listen(listener, 8) == 0);
  pause_at("listening");
  CHECK(write(accept(listener, NULL, NULL), "host", 4) == 4);
}

CASE(memory_cap) {
  accmon_local_memory_alloc(AT(1), 1);
  pause_at("ready");
  struct rlimit before, none;
  CHECK(getrlimit(RLIMIT_AS, &before) == 0);
  none = (struct rlimit){1, before.rlim_max};
  CHECK(setrlimit(RLIMIT_AS, &none) == 0);
  pause_at("capped");
  CHECK(setrlimit(RLIMIT_AS, &before) == 0);
  pause_at("relieved");
}

/* HOLDING: of 3,000 pools, the last HOLDING keep a block, each larger than the one before. */
CASE(many_pools) {
  for (int i = 0; i < 3000; i++) {
    char name[32];
    snprintf(name, sizeof name, "request %d", i);
    accmon_remote_memory_alloc(name, AT(1), i);
    if (i < 3000 - atoi(arguments[0])) accmon_remote_memory_free(name, AT(1));
  }
  pause_at("filled");
}

CASE(becomes_a_daemon) {
  accmon_local_memory_alloc(AT(1), 1);
  CHECK(daemon(1, 1) == 0);
  accmon_local_memory_alloc(AT(2), 1000);
  pause_at("serving");
}
