/* Hosts that restart, fork, and have their own ideas about SIGBUS. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "cases.h"

/* Long enough for the monitor to look at the host's signals again. */
static void work(void) {
  usleep(2000);
  for (int i = 0; i < 1000; i++) {
    accmon_remote_memory_alloc("gpu0", AT(64), 64);
    accmon_remote_memory_free("gpu0", AT(64));
  }
}

/* LABEL HOW: ends by `kill`, `oom` or `exit`. */
CASE(ends) {
  accmon_remote_memory_alloc_labelled("gpu0", AT(1), 100, arguments[0]);
  if (strcmp(arguments[1], "kill") == 0) raise(SIGKILL);
  if (strcmp(arguments[1], "oom") == 0) accmon_out_of_memory("gpu0", 1);
}

/* TIMES: each image holds a byte. */
CASE(execs) {
  char left[16];
  accmon_remote_memory_alloc("gpu0", AT(1), 1);
  snprintf(left, sizeof left, "%d", atoi(arguments[0]) - 1);
  if (atoi(arguments[0]) > 0) execl("/proc/self/exe", "again", "execs", left, NULL);
}

CASE(becomes_a_daemon) {
  work();
  CHECK(daemon(0, 1) == 0);
  closefrom(3);
  printf("%d\n", getpid());
  pause_at("idle");
  accmon_remote_memory_alloc_labelled("gpu0", AT(1), 8192 * MIB, "leak");
  pause_at("leaked");
}

/* CALLS: whether the children use the monitor. */
CASE(has_workers) {
  work();
  for (int i = 0; i < 3; i++) {
    if (fork() == 0) {
      if (atoi(arguments[0])) work();
      _exit(0);
    }
    CHECK(wait(NULL) > 0);
  }
}

static void say(const char *text) { CHECK(write(1, text, strlen(text)) >= 0); }

static void set_mask(int how, int number) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, number);
  pthread_sigmask(how, &set, NULL);
}

static int is_blocked(int number) {
  sigset_t set;
  pthread_sigmask(SIG_BLOCK, NULL, &set);
  return sigismember(&set, number);
}

static void block_all(void) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, NULL);
}

static void crash(int number) { _exit(number); }

static void *be_truncated(void *unused) {
  work();
  CHECK(truncate(getenv("ACCMON_RECORD"), 0) == 0);
  work();
  return unused;
}

CASE(truncated_while_blocked) {
  block_all();
  be_truncated(NULL);
}

CASE(truncated_under_a_handler) {
  signal(SIGBUS, crash);
  be_truncated(NULL);
}

CASE(truncated_after_late_changes) {
  work();
  signal(SIGBUS, crash);
  block_all();
  be_truncated(NULL);
}

CASE(truncated_on_a_blocked_thread) {
  pthread_t thread;
  work();
  block_all();
  CHECK(pthread_create(&thread, NULL, be_truncated, NULL) == 0);
  pthread_join(thread, NULL);
}

static char *volatile missing_page;

static void fault(void) {
  missing_page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED, fileno(tmpfile()), 0);
  *missing_page = 1;
}

static sigjmp_buf recovery;
static int recovers;
static struct sigaction earlier;

static void describe(int number, siginfo_t *info, void *context) {
  stack_t stack;
  sigaltstack(NULL, &stack);
  say(context && info->si_code == SI_TKILL ? "sent" : info->si_addr == missing_page ? "fault" : "?");
  say(is_blocked(number) ? " deferred" : "");
  say(is_blocked(SIGUSR1) ? " masked" : "");
  say(stack.ss_flags & SS_ONSTACK ? " on its stack\n" : "\n");
  if (recovers) siglongjmp(recovery, 1);
}

static void install(void (*handler)(int, siginfo_t *, void *), int flags, int masked) {
  static char room[1 << 17];
  struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};
  if (masked) sigaddset(&action.sa_mask, masked);
  CHECK(sigaltstack(&(stack_t){.ss_sp = room, .ss_size = sizeof room}, NULL) == 0);
  CHECK(sigaction(SIGBUS, &action, &earlier) == 0);
  work();
}

CASE(one_shot_handler) {
  install(describe, SA_RESETHAND, 0);
  fault();
}

CASE(flags_and_masks) {
  const int flags[] = {0, SA_NODEFER, SA_ONSTACK};
  recovers = 1;
  for (volatile int i = 0; i < 30; i++) {
    install(describe, flags[i % 3], i % 2 ? SIGUSR1 : 0);
    if (sigsetjmp(recovery, 1) == 0) fault();
    if (sigsetjmp(recovery, 1) == 0) raise(SIGBUS);
  }
}

static void pass_on(int number, siginfo_t *info, void *context) {
  say("second\n");
  earlier.sa_sigaction(number, info, context);
}

CASE(chained_handlers) {
  install(describe, 0, 0);
  install(pass_on, 0, 0);
  raise(SIGBUS);
}

static void step_aside(int number, siginfo_t *info, void *context) {
  describe(number, info, context);
  sigaction(number, &earlier, NULL);
}

CASE(handler_restores_the_earlier_action) {
  work();
  install(step_aside, 0, 0);
  fault();
}

CASE(ignored) {
  signal(SIGBUS, SIG_IGN);
  work();
  raise(SIGBUS);
  say("ignored\n");
  fault();
}

CASE(blocked_and_awaited) {
  sigset_t all;
  sigfillset(&all);
  install(describe, 0, 0);
  block_all();
  for (int i = 0; i < 2; i++) {
    work();
    i ? raise(SIGBUS) : kill(getpid(), SIGBUS);
    siginfo_t info;
    CHECK(sigwaitinfo(&all, &info) == SIGBUS && info.si_pid == getpid());
    say("awaited\n");
  }
  work();
  fault();
}

CASE(blocked_for_a_while) {
  sigset_t before;
  install(describe, SA_RESETHAND, 0);
  set_mask(SIG_BLOCK, SIGUSR1);
  pthread_sigmask(SIG_BLOCK, NULL, &before);
  block_all();
  work();
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  fault();
}
