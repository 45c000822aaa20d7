/* Programs that know nothing of the monitor. Each function keeps a number of bytes of its own. */
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "cases.h"

#define PAGE 4096
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)
#define WRITABLE (PROT_READ | PROT_WRITE)

static void *volatile kept;
static volatile size_t too_much = PTRDIFF_MAX;

#define KEEPS(name, ...) \
  __attribute__((noipa)) void name(void) { __VA_ARGS__; }

KEEPS(by_malloc, kept = malloc(1001))
KEEPS(by_calloc, kept = calloc(2, 501))
KEEPS(by_realloc, kept = malloc(7); kept = realloc(kept, 1003))
KEEPS(by_reallocarray, kept = reallocarray(NULL, 4, 251))
KEEPS(by_memalign, kept = memalign(64, 1005))
KEEPS(by_posix_memalign, void *block; CHECK(posix_memalign(&block, 64, 1006) == 0); kept = block)
KEEPS(by_valloc, kept = valloc(1007))
KEEPS(by_aligned_alloc, kept = aligned_alloc(16, 1008))
KEEPS(by_pvalloc, kept = pvalloc(PAGE))
KEEPS(by_strdup, kept = strdup(getenv("ACCMON_HEAP")))
KEEPS(by_dlsym, kept = ((void *(*)(size_t))dlsym(RTLD_DEFAULT, "malloc"))(1009))
KEEPS(by_failed_realloc, kept = malloc(1016); CHECK(!realloc(kept, too_much) && errno == ENOMEM))

static void (*volatile release)(void *) = free;
KEEPS(by_nothing, kept = malloc(50); release(kept); kept = malloc(60); kept = realloc(kept, 0); free(NULL);
      CHECK(!malloc(too_much) && errno == ENOMEM))

CASE(relatives) {
  void (*const all[])(void) = {by_malloc, by_calloc,         by_realloc, by_reallocarray,   by_memalign,
                               by_valloc, by_aligned_alloc,  by_pvalloc, by_posix_memalign, by_strdup,
                               by_dlsym,  by_failed_realloc, by_nothing};
  for (size_t i = 0; i < sizeof all / sizeof *all; i++) all[i]();
  errno = EDOM;
  kept = malloc(1);
  free(kept);
  CHECK(errno == EDOM);
}

static char *map(size_t pages, int access) { return mmap(NULL, pages * PAGE, access, ANONYMOUS, -1, 0); }

KEEPS(with_a_hole, CHECK(munmap(map(10, WRITABLE) + 2 * PAGE, 3 * PAGE - 1) == 0))
KEEPS(grown, kept = mremap(map(2, WRITABLE), 2 * PAGE, 500 * PAGE, MREMAP_MAYMOVE))
KEEPS(committed, kept = mmap(map(100, PROT_NONE), 5 * PAGE, WRITABLE, ANONYMOUS | MAP_FIXED, -1, 0))
KEEPS(decommitted, kept = mmap(map(9, WRITABLE), 6 * PAGE, PROT_NONE, ANONYMOUS | MAP_FIXED, -1, 0))
KEEPS(badly_unmapped, CHECK(munmap(map(4, WRITABLE) + 1, PAGE) == -1 && errno == EINVAL))
KEEPS(of_a_file, kept = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, fileno(tmpfile()), 0))

CASE(mappings) {
  with_a_hole();
  grown();
  committed();
  decommitted();
  badly_unmapped();
  of_a_file();
}

KEEPS(small_blocks, for (int i = 0; i < 1000000; i++) kept = malloc(100))
KEEPS(large_block, kept = malloc(50 * MIB))
KEEPS(
    churn, for (int i = 0; i < 100000; i++) {
      void *volatile block = malloc(3000);
      free(block);
    })

CASE(sizes) {
  small_blocks();
  churn();
  large_block();
}

static void *keep_and_churn(void *unused) {
  small_blocks();
  churn();
  return unused;
}

CASE(sampled_threads) {
  if (getenv("LIBRARY_TO_OPEN")) CHECK(dlopen(getenv("LIBRARY_TO_OPEN"), RTLD_NOW));
  pthread_t threads[3];
  for (int i = 0; i < 3; i++) CHECK(pthread_create(&threads[i], NULL, keep_and_churn, NULL) == 0);
  for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
}

CASE(killed) {
  by_malloc();
  raise(SIGKILL);
}

static void wait_for_success(pid_t child) {
  int status;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

CASE(forks_and_execs) {
  by_malloc();
  pid_t child = fork();
  if (child == 0) {
    by_calloc();
    exit(0);
  }
  wait_for_success(child);
  execl("/proc/self/exe", "again", "after_exec", NULL);
}

CASE(after_exec) { by_valloc(); }

static void *_Atomic passed;
static _Atomic int stopped;

/* Frees what other threads allocated. */
static void *pass_blocks(void *unused) {
  for (int i = 0; i < 20000 || !stopped; i++) {
    free(__atomic_exchange_n(&passed, realloc(malloc(24), 200 + i % 100), __ATOMIC_SEQ_CST));
    if (i % 64 == 0) munmap(map(1, WRITABLE), PAGE);
    if (i >= 20000) usleep(1000);
  }
  by_malloc();
  return unused;
}

CASE(threads_and_forks) {
  pthread_t threads[4];
  for (int i = 0; i < 4; i++) CHECK(pthread_create(&threads[i], NULL, pass_blocks, NULL) == 0);
  for (int i = 0; i < 20; i++) {
    pid_t child = fork();
    if (child == 0) {
      by_calloc();
      grown();
      _exit(0);
    }
    wait_for_success(child);
  }
  stopped = 1;
  for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
  free(passed);
}

/* The second library is likely to be loaded where the first was. */
CASE(plugins) {
  for (char **path = arguments; *path; path++) {
    void *plugin = dlopen(*path, RTLD_LAZY);
    CHECK(plugin);
    ((void (*)(void))dlsym(plugin, "enter"))();
    dlclose(plugin);
  }
}

/* One has no unwinding table and wild values in GHC's registers; the other has a table that lies. */
__asm__(
    ".text\n"
    ".type without_table, @function\n"
    "without_table:\n"
    "  push %r13; push %rbp; push %r15\n"
    "  mov %rdi, %r13; mov %rdi, %rbp; mov %rdi, %r15\n"
    "  call by_malloc\n"
    "  pop %r15; pop %rbp; pop %r13; ret\n"
    ".size without_table, . - without_table\n"
    "with_false_table:\n"
    "  .cfi_startproc\n"
    "  push %rbp; mov %rdi, %rbp\n"
    "  .cfi_def_cfa %rbp, 16\n"
    "  call by_calloc\n"
    "  pop %rbp; ret\n"
    "  .cfi_endproc\n");
void without_table(void *);
void with_false_table(void *);

CASE(strange_callers) {
  static _Alignas(16) char noise[4 * PAGE];
  char *guard = map(2, PROT_NONE);
  for (size_t i = 0; i < 4 * PAGE / sizeof(void *); i++) ((void **)noise)[i] = noise + 8 * (i % 3);
  void *wild[] = {NULL, (void *)-8, guard + PAGE, noise + 64, (void *)by_malloc, (char *)&guard + 64 * MIB};
  for (size_t i = 0; i < 6; i++) without_table(wild[i]);
  for (size_t i = 1; i < 6; i++) with_false_table(wild[i]);
}

__attribute__((noipa)) static void recurse(int depth) {
  depth ? recurse(depth - 1) : by_malloc();
  kept = NULL;
}

CASE(deep) { recurse(1000); }

static void *allocate_while_cancelled(void *unused) {
  pthread_cancel(pthread_self());
  for (int i = 0; i < 100000; i++) free(kept = malloc(64));
  by_malloc();
  pthread_testcancel();
  return unused;
}

/* malloc is no cancellation point, and must not become one. */
CASE(cancelled) {
  pthread_t thread;
  void *result;
  CHECK(pthread_create(&thread, NULL, allocate_while_cancelled, NULL) == 0);
  CHECK(pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
}

CASE(out_of_memory) {
  CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){300 * MIB, 300 * MIB}) == 0);
  while ((kept = malloc(MIB))) continue;
  while ((kept = malloc(1000))) continue;
  CHECK(errno == ENOMEM);
  by_strdup();
  grown();
}

/* In a program at a fixed address, taking malloc's address makes the loader call it as we do. */
CASE(many_plugins) {
  void *(*volatile allocate)(size_t) = malloc;
  void *(*volatile reallocate)(void *, size_t) = realloc;
  for (char **path = arguments; *path; path++) {
    CHECK(dlopen(*path, RTLD_LAZY));
    free(reallocate(allocate(1), 2));
  }
  by_malloc();
}
