/* What the test device needs of the test CUPTI. */
#ifndef STRICT_CUPTI_H
#define STRICT_CUPTI_H

#include <cupti.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define REQUIRE(condition)                                                    \
  do {                                                                        \
    if (!(condition)) {                                                       \
      fprintf(stderr, "CUPTI was misused in %s: %s\n", __func__, #condition); \
      _exit(97);                                                              \
    }                                                                         \
  } while (0)

extern bool graphs_exist;
/* Of the one graph handle, or 0 while it is dead. */
extern uint32_t live_graph_id;
#define GRAPH_HANDLE ((CUgraphExec)0x6000)

bool is_enabled(CUpti_ActivityKind kind);
uint64_t timestamp(void);
/* Until `flushes` flushes have passed, the record keeps its buffer, and its `times` are unknown. */
void add_record(const void *record, size_t size, size_t times_offset, int flushes);
void wait_for_flushes(int count);
void notify(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data);

#endif
