#pragma once

#include <sys/types.h>

#include <optional>

#include "model/cpu_list.h"

namespace lsxpu {

// The CPUs that this process may run on.
std::optional<CpuSet> GetAffinity();
// Of this process, unless another is named. False, with errno set, if the kernel refuses.
bool SetAffinity(const CpuSet& cpus, pid_t process = 0);

// A new child may wait on its parent's CPU for longer than a whole run takes. This moves it to
// another of the `allowed` CPUs, and then leaves it free again.
void MoveToAnotherCpu(pid_t child, const CpuSet& allowed);

}  // namespace lsxpu
