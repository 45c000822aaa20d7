/* The controls of the stand-in for NVIDIA's driver, NVML and CUPTI.
 *
 * NVML has two GPUs, of which only the first has GPM. FAKE=cuda_reversed makes CUDA number them
 * the other way round. */
#ifndef FAKE_NVIDIA_H
#define FAKE_NVIDIA_H

#include "strict.h"

#ifdef __cplusplus
extern "C" {
#endif

struct fake_nvidia {
  long calls, power_reads, gpm_samples_live;
  /* What reading the power returns. */
  int power_status;
  /* While `hold_pcie` is set, a PCIe read does not return. */
  int hold_pcie, in_pcie;
  int cuda_is_up;
  /* By CUDA's number: bytes that the next samples will show as read, and half as many as written. */
  long traffic[2];
  /* Samples that are waiting in the hardware's buffer, besides those that time adds. */
  long backlog;
  /* With FAKE=slow_set_up, set once a set-up is under way. */
  int in_set_up;
  int overflow, hosts_live, samplers_live;
};
extern struct fake_nvidia nvidia;

void fake_cuda_init(void);

#ifdef __cplusplus
}
#endif

#endif
