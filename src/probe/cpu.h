#pragma once

#include <optional>

#include "probe/isolation.h"
#include "probe/sysroot.h"

namespace lsxpu {

// Finds the one CPU device, as `common`, and the NUMA nodes. `affinity` is that of the process
// that asks, and does not apply to a sysroot.
void ProbeCpu(const SysDir& root, const std::optional<CpuSet>& affinity, Reporter& reporter);

}  // namespace lsxpu
