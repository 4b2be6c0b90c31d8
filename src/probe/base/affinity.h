#pragma once

#include <optional>

#include "model/cpu_list.h"

namespace lsxpu {

// The CPUs that this process may run on.
std::optional<CpuSet> GetAffinity();
// False, with errno set, if the kernel refuses.
bool SetAffinity(const CpuSet& cpus);

}  // namespace lsxpu
