/* What the stand-in vendor libraries share. They end the process at any misuse. */
#ifndef STRICT_H
#define STRICT_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REQUIRE(condition)                                       \
  do {                                                           \
    if (!(condition)) {                                          \
      fprintf(stderr, "%s: misuse: %s\n", __func__, #condition); \
      _exit(97);                                                 \
    }                                                            \
  } while (0)

#define LOAD(variable) __atomic_load_n(&(variable), __ATOMIC_SEQ_CST)
#define STORE(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_SEQ_CST)
#define ADD(variable, amount) __atomic_add_fetch(&(variable), amount, __ATOMIC_SEQ_CST)

/* Whether the test asked for this behaviour, in the variable FAKE. */
static inline int asked(const char *behaviour) {
  const char *all = getenv("FAKE");
  return all && strstr(all, behaviour);
}

#endif
