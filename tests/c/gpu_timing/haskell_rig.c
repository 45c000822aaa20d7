/* The rig, as a library for haskell/test/gpu/Timing.hs. */
#define main unused_main
#include <sys/resource.h>
#include <sys/select.h>

#include "rig.h"

int rig_open(void) { return open_rig(), API; }
void *rig_context(void) { return context; }
void *rig_device(void) { return queues[0].device; }
void *rig_queue(void) { return queues[0].handle; }
void rig_hold(bool held) { sim_hold(held); }
long rig_events_alive(void) { return sim_events_alive(); }

unsigned rig_last_width(void) { return sim_last_width(); }

/* Leaves no descriptor that select() could wait on. */
void rig_use_descriptors(void) {
  struct rlimit files;
  CHECK(getrlimit(RLIMIT_NOFILE, &files) == 0);
  files.rlim_cur = 2 * FD_SETSIZE;
  CHECK(setrlimit(RLIMIT_NOFILE, &files) == 0);
  for (int copy = 0; copy < FD_SETSIZE;) CHECK((copy = dup(STDERR_FILENO)) >= 0);
}

/* Level Zero's kernels carry their own arguments. */
void *rig_kernel(const struct sim_probe *probe) {
#ifdef RIG_LEVEL_ZERO
  OK(zeKernelSetArgumentValue(kernels[0], 0, sizeof *probe, probe));
  return kernels[0];
#else
  return (void)probe, probe_kernel;
#endif
}
