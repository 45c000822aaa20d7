/* The rig, as a library for haskell/test/gpu/Timing.hs. */
#define main unused_main
#include "rig.h"

int rig_open(void) { return open_rig(), API; }
void *rig_context(void) { return context; }
void *rig_device(void) { return queues[0].device; }
void *rig_queue(void) { return queues[0].handle; }
void rig_hold(bool held) { sim_hold(held); }
long rig_events_alive(void) { return sim_events_alive(); }

/* Level Zero's kernels carry their own arguments. */
void *rig_kernel(const struct sim_probe *probe) {
#ifdef RIG_LEVEL_ZERO
  OK(zeKernelSetArgumentValue(kernels[0], 0, sizeof *probe, probe));
  return kernels[0];
#else
  return (void)probe, probe_kernel;
#endif
}
