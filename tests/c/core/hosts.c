/* Hosts that cancel threads, jump out of signal handlers, forbid system calls and close descriptors. */

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "cases.h"

static void pair(uintptr_t address) {
  accmon_remote_memory_alloc("gpu0", AT(address), 64);
  accmon_remote_memory_free("gpu0", AT(address));
}

/* Makes every kind of call that waits, writes or opens, with a request to cancel already pending. */
static void *call_everything_while_cancelled(void *address) {
  pthread_cancel(pthread_self());
  accmon_pool_t pool = accmon_pool("gpu0");
  accmon_watermark_t mark = accmon_watermark_new(pool, 10);
  for (int i = 0; i < 50000; i++) pair((uintptr_t)address);
  accmon_watermark_arm(mark);
  accmon_watermark_free(mark);
  accmon_pool_free(pool, AT(1));
  accmon_out_of_memory("gpu0", 1);
  accmon_snapshot_free(accmon_snapshot_take());
  accmon_mark("about to be cancelled");
  accmon_emit_remote_gc();
  pthread_testcancel();
  return NULL;
}

CASE(cancelled) {
  pthread_t threads[4];
  for (uintptr_t i = 0; i < 4; i++) pthread_create(&threads[i], NULL, call_everything_while_cancelled, (void *)(i + 2));
  for (int i = 0; i < 4; i++) {
    void *result;
    CHECK(pthread_join(threads[i], &result) == 0 && result == PTHREAD_CANCELED);
  }
}

static sigjmp_buf timed_out;

static void jump(int signal) { siglongjmp(timed_out, signal); }

static void *one_pair(void *unused) { return pair(4096), unused; }

static void interrupt_soon(void (*handler)(int)) {
  signal(SIGALRM, handler);
  setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 2000}, NULL);
}

CASE(jumps_out_of_hooks) {
  pair(64);
  for (volatile int round = 0; round < 20; round++) {
    if (!sigsetjmp(timed_out, 1)) {
      interrupt_soon(jump);
      for (;;) pair(64);
    }
    pthread_t thread;
    pthread_create(&thread, NULL, one_pair, NULL);
    pthread_join(thread, NULL);
  }
}

static volatile pid_t child;

static void fork_now(int unused) { child = fork(), (void)unused; }

CASE(forks_in_a_signal_handler) {
  accmon_pool_t pool = accmon_pool("gpu0");
  pair(64);
  for (int round = 0; round < 20; round++) {
    child = -1;
    interrupt_soon(fork_now);
    while (child < 0) pair(64);
    if (child == 0) {
      accmon_pool_stats_t stats = {.size = sizeof stats};
      accmon_pool_alloc(pool, AT(1), 7);
      _exit(!accmon_pool_stats(pool, &stats) || stats.live_bytes != 7);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
  }
}

static void *many_pairs(void *address) {
  for (int i = 0; i < 100000; i++) pair((uintptr_t)address + i * 1024L);
  return NULL;
}

/* Allows only what any threaded program needs. */
CASE(in_a_sandbox) {
  static const int allowed[] = {SYS_futex,           SYS_mmap,   SYS_munmap,         SYS_mremap,     SYS_mprotect,
                                SYS_madvise,         SYS_brk,    SYS_clone,          SYS_clone3,     SYS_rseq,
                                SYS_set_robust_list, SYS_exit,   SYS_rt_sigprocmask, SYS_exit_group, SYS_getpid,
                                SYS_rt_sigaction,    SYS_getcpu, SYS_clock_gettime};
  enum { ALLOWED = sizeof allowed / sizeof *allowed };
  struct sock_filter filter[ALLOWED + 3] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))};
  for (int i = 0; i < ALLOWED; i++)
    filter[1 + i] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, allowed[i], ALLOWED - i, 0);
  filter[ALLOWED + 1] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS);
  filter[ALLOWED + 2] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ALLOWED + 3, filter}) == 0);
  pthread_t threads[2];
  many_pairs(NULL);
  for (uintptr_t i = 0; i < 2; i++) pthread_create(&threads[i], NULL, many_pairs, (void *)(i << 40));
  for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
}

static void provoke_a_warning(void) {
  static char label[5000];
  memset(label, 'x', sizeof label - 1);
  accmon_remote_memory_alloc_labelled("gpu0", AT(64), 64, label);
}

/* Reuses every descriptor, for files and for an eventfd, and checks that none is touched. */
CASE(closes_every_descriptor) {
  accmon_pool_t pool = accmon_pool("gpu0");
  accmon_watermark_t marks[2] = {accmon_watermark_new(pool, 10), accmon_watermark_new(pool, 20)};
  int last = accmon_watermark_arm(marks[1]);
  for (int descriptor = 0; descriptor < 64; descriptor++) close(descriptor);
  for (int descriptor = 0; descriptor < last; descriptor++) {
    char name[16];
    sprintf(name, "data%d", descriptor);
    CHECK(write(open(name, O_WRONLY | O_CREAT, 0644), "DATA", 4) == 4);
  }
  CHECK(eventfd(5, EFD_NONBLOCK) == last);
  provoke_a_warning();
  accmon_out_of_memory("gpu0", 1);
  for (int i = 0; i < 2; i++) {
    CHECK(accmon_watermark_arm(marks[i]) == -1);
    accmon_watermark_free(marks[i]);
  }
  eventfd_t count;
  CHECK(eventfd_read(last, &count) == 0 && count == 5 && fcntl(last - 1, F_GETFD) == 0);
}

CASE(redirects_stderr) {
  CHECK(freopen("log", "w", stderr));
  provoke_a_warning();
}
