#pragma once

#include <sys/types.h>

#include <optional>

#include "model/cpu_list.h"

namespace lsxpu {

// The CPUs that this process may run on, or another.
std::optional<CpuSet> GetAffinity(pid_t pid = 0);
// False, with errno set, if the kernel refuses.
bool SetAffinity(const CpuSet& cpus);

}  // namespace lsxpu
