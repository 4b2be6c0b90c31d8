#pragma once

#include <optional>
#include <vector>

#include "lsxpu/v1/inventory.pb.h"
#include "probe/cpu/cgroup.h"

namespace lsxpu {

// What this process may use of the CPUs and the RAM. `cpu` already has the machine's memory.
// `online` is empty if it is not known, and `affinity` does not apply to a sysroot.
void DescribeLimits(const SysDir& root, const std::optional<CpuSet>& affinity, const CpuSet& online,
                    const CgroupLimits& limits, const std::vector<v1::NumaNode>& nodes,
                    v1::Device& cpu);

}  // namespace lsxpu
