#pragma once

#include "probe/isolation.h"
#include "probe/sysroot.h"

namespace lsxpu {

// Finds the one CPU device, as `common`, and the NUMA nodes.
void ProbeCpu(const SysDir& root, Reporter& reporter);

}  // namespace lsxpu
