/* Hosts that fork, exit, interrupt and starve the monitor. */

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "cases.h"

static void pair(uintptr_t address) {
  accmon_remote_memory_alloc_labelled("gpu0", AT(address), 64, "churn");
  accmon_remote_memory_free("gpu0", AT(address));
}

static void *churn_for_ever(void *base) {
  for (uintptr_t i = 0;; i++) pair((uintptr_t)base + i % 4096);
  return NULL;
}

static void start_churning(int threads) {
  for (uintptr_t i = 1; i <= (uintptr_t)threads; i++) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, churn_for_ever, (void *)(i << 32)) == 0);
  }
}

static void reap(pid_t child) {
  int status;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

/* Lists its threads and descriptors. One that is closed on exec cannot have been inherited. */
CASE(idle) {
  for (int i = 0; i < 20000; i++) pair(i);
  for (int descriptor = 3; descriptor < 256; descriptor++) {
    char link[32], target[256] = "";
    sprintf(link, "/proc/self/fd/%d", descriptor);
    if (readlink(link, target, sizeof target - 1) > 0)
      printf("%s %s\n", fcntl(descriptor, F_GETFD) & FD_CLOEXEC ? "opened" : "inherited", target);
  }
  DIR *threads = opendir("/proc/self/task");
  for (struct dirent *entry; (entry = readdir(threads));)
    if (entry->d_name[0] != '.') puts("thread");
  closedir(threads);
}

CASE(exit_during_churn) {
  start_churning(4);
  while (__atomic_load_n(&__total_bytes_allocated_remote, __ATOMIC_RELAXED) < 64 * 20000) usleep(100);
}

CASE(fork_storm) {
  start_churning(atoi(arguments[0]));
  for (int i = 0; i < 100; i++) {
    pid_t child = fork();
    if (child == 0) {
      accmon_pool_stats_t stats = {.size = sizeof stats};
      accmon_remote_memory_alloc("child", AT(1), 5);
      CHECK(accmon_pool_stats(accmon_pool("child"), &stats) && stats.live_bytes == 5);
      exit(0);
    }
    reap(child);
  }
}

/* The child outlives its parent, so that it would be the last to write. */
CASE(child_outlives_parent) {
  int parent_alive[2];
  char nothing;
  accmon_remote_memory_alloc("gpu0", AT(1), 100);
  CHECK(pipe(parent_alive) == 0);
  if (fork() == 0) {
    close(parent_alive[1]);
    CHECK(read(parent_alive[0], &nothing, 1) == 0);
    for (int i = 2; i < 20000; i++) pair(i);
    accmon_remote_memory_free("gpu0", AT(1));
    printf("%d\n", getpid());
  }
}

CASE(run_another) {
  accmon_remote_memory_alloc("parent", AT(1), 100);
  pid_t child = fork();
  if (child == 0) execl("/proc/self/exe", "child", "idle", NULL);
  reap(child);
  printf("%d\n", child);
  for (int i = 0; i < 20000; i++) pair(i);
}

CASE(become_another) {
  accmon_remote_memory_alloc("before", AT(1), 100);
  execl("/proc/self/exe", "after", "idle", NULL);
}

static pthread_key_t key;
static int hooks_at_the_end;

static void on_thread_end(void *value) {
  accmon_local_memory_alloc(value, 1);
  if (value == (void *)1) pthread_setspecific(key, (void *)2);
}

static void *set_key(void *unused) {
  pthread_setspecific(key, (void *)1);
  return unused;
}

static void on_program_end(void) { accmon_local_memory_alloc(AT(3), 10); }

__attribute__((destructor)) static void in_a_destructor(void) {
  if (hooks_at_the_end) accmon_local_memory_alloc(AT(4), 100);
}

/* Lower priorities than the library's own: before its start-up, and after its exit hook. */
static void before_start_up(void) {
  if (getenv("EARLY_HOOK")) accmon_local_memory_alloc(AT(5), 1000);
}

static void after_exit_hook(void) {
  if (!hooks_at_the_end) return;
  for (int i = 0; i < 10; i++) pair(i);
  printf("still counting: %d\n", (int)__total_bytes_allocated_remote);
}

__attribute__((used, section(".init_array.00050"))) static void (*const early)(void) = before_start_up;
__attribute__((used, section(".fini_array.00050"))) static void (*const late)(void) = after_exit_hook;

CASE(hooks_at_odd_times) {
  pthread_t thread;
  hooks_at_the_end = 1;
  pthread_key_create(&key, on_thread_end);
  pthread_create(&thread, NULL, set_key, NULL);
  pthread_join(thread, NULL);
  atexit(on_program_end);
}

static volatile sig_atomic_t interruptions;

static void on_alarm_hook(int signal) {
  (void)signal;
  accmon_local_memory_alloc(AT(++interruptions), 1);
}

static void on_alarm_exit(int signal) {
  (void)signal;
  exit(0);
}

static void interrupt_with(void (*handler)(int)) {
  struct itimerval often = {{0, 500}, {0, 500}}, never = {{0, 0}, {0, 0}};
  /* Tables and names are made first: the C library's allocator is not safe in a handler. */
  accmon_local_memory_alloc(AT(0), 0);
  for (int i = 0; i < 20000; i++) pair(0);
  signal(SIGALRM, handler);
  setitimer(ITIMER_REAL, &often, NULL);
  while (interruptions < 50) pair(1);
  setitimer(ITIMER_REAL, &never, NULL);
  printf("%d\n", interruptions);
}

CASE(hooks_in_a_signal_handler) { interrupt_with(on_alarm_hook); }

CASE(exit_in_a_signal_handler) { interrupt_with(on_alarm_exit); }

static void make_noise(void) {
  accmon_remote_memory_free("gpu0", AT(1));
  accmon_out_of_memory("gpu0", 1);
}

CASE(stderr_has_no_reader) {
  int ends[2];
  signal(SIGPIPE, SIG_DFL);
  CHECK(pipe(ends) == 0 && close(ends[0]) == 0 && dup2(ends[1], STDERR_FILENO) >= 0);
  make_noise();
}

CASE(stderr_is_full) {
  int ends[2];
  CHECK(pipe2(ends, O_NONBLOCK) == 0 && dup2(ends[1], STDERR_FILENO) >= 0);
  while (write(ends[1], "x", 1) == 1) {
  }
  fcntl(ends[1], F_SETFL, 0);
  make_noise();
}

CASE(writes_to_stderr) {
  make_noise();
  fputs("the host's own complaint\n", stderr);
}

CASE(closes_every_descriptor) {
  for (int descriptor = 3; descriptor < 64; descriptor++) close(descriptor);
  FILE *own = fopen(arguments[0], "w");
  for (int i = 0; i < 20000; i++) pair(i);
  fputs("the host's own data", own);
}

CASE(recording_is_truncated) {
  for (int i = 0; i < 20000; i++) pair(i);
  CHECK(truncate(getenv("ACCMON_RECORD"), 0) == 0);
  for (int i = 0; i < 20000; i++) pair(i);
}

CASE(own_bus_error) {
  pair(1);
  raise(SIGBUS);
}

CASE(file_size_limit) {
  struct rlimit limit = {20000, 20000};
  CHECK(setrlimit(RLIMIT_FSIZE, &limit) == 0);
  for (int i = 0; i < 20000; i++) pair(i);
}

/* This replaces the C library's `pwrite`, to play a disk that has room for 20,000 bytes. */
static int disk_is_small;

ssize_t pwrite64(int file, const void *bytes, size_t length, off64_t offset) {
  if (disk_is_small && offset >= 20000) return errno = ENOSPC, -1;
  if (disk_is_small && offset + length > 20000) length = 20000 - offset;
  return syscall(SYS_pwrite64, file, bytes, length, offset);
}

CASE(full_disk) {
  disk_is_small = 1;
  for (int i = 0; i < 20000; i++) pair(i);
}

CASE(memory_cap) {
  struct rlimit limit = {64 * MIB, 64 * MIB};
  accmon_remote_memory_alloc("gpu0", AT(0), 1);
  CHECK(setrlimit(RLIMIT_AS, &limit) == 0);
  for (size_t size = MIB; size >= 16; size /= 2)
    for (void *volatile taken = &limit; taken;) taken = malloc(size);
  for (int i = 1; i < 10000; i++) {
    char name[16];
    sprintf(name, "%d", i);
    accmon_remote_memory_alloc_labelled(i % 2 ? "gpu0" : name, AT(i), 1, name);
    accmon_emit_message("\xff", 1, 0);
    accmon_emit_zone_end(accmon_zone_begin(accmon_site(name, 1, NULL, NULL), 0));
  }
  CHECK(accmon_snapshot_take() == NULL);
  accmon_out_of_memory("gpu0", 1);
}
