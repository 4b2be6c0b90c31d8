#pragma once

#include <vector>

#include "probe/nvidia/evidence.h"

namespace lsxpu {

// One entry for each GPU and MIG slice, however many sources know it. They are joined by UUID and
// PCI address, and by order only where NVML gives neither.
std::vector<NvidiaGpu> JoinNvidiaSources(const NvidiaEvidence& evidence);

}  // namespace lsxpu
