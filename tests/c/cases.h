/* Lets one C file hold many test programs: CASE(name) defines one, and argv[1] picks it. */
#ifndef CASES_H
#define CASES_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "accmon.h"

#define AT(address) ((const void *)(uintptr_t)(address))
#define MIB (INT64_C(1) << 20)

#define CHECK(condition)                                                      \
  do {                                                                        \
    if (!(condition)) {                                                       \
      fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition); \
      _exit(99);                                                              \
    }                                                                         \
  } while (0)

static struct {
  const char *name;
  void (*run)(void);
} cases[128];
static int case_count;

/* The arguments after the case's name. */
static char **arguments;

#define CASE(case_name)                                             \
  static void case_name(void);                                      \
  __attribute__((constructor)) static void list_##case_name(void) { \
    cases[case_count].name = #case_name;                            \
    cases[case_count++].run = case_name;                            \
  }                                                                 \
  static void case_name(void)

/* Tells the test where the program is, and waits for a line or the end of stdin. */
static inline void pause_at(const char *place) {
  printf("at %s\n", place);
  fflush(stdout);
  for (int c = 0; c != '\n' && c != EOF;) c = getchar();
}

int main(int argc, char **argv) {
  arguments = argv + 2;
  for (int i = 0; argc > 1 && i < case_count; i++) {
    if (strcmp(cases[i].name, argv[1]) == 0) {
      cases[i].run();
      return 0;
    }
  }
  fprintf(stderr, "no such case\n");
  return 98;
}

#endif
