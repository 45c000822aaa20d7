/* Stands in for the kernel's answer about this process, whoever runs the tests. */
#include <linux/capability.h>

#include "strict.h"

int capget(cap_user_header_t header, cap_user_data_t sets) {
  REQUIRE(header->version == _LINUX_CAPABILITY_VERSION_3 && header->pid == 0);
  for (int i = 0; i < _LINUX_CAPABILITY_U32S_3; i++) sets[i] = (struct __user_cap_data_struct){0, ~0u, ~0u};
  if (!asked("unprivileged")) sets[CAP_TO_INDEX(CAP_PERFMON)].effective = CAP_TO_MASK(CAP_PERFMON);
  return 0;
}
