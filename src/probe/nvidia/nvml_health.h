#pragma once

#include "probe/nvidia/nvml_gpu.h"

namespace lsxpu {

// Load, PCIe link, memory errors, recovery action and fabric state.
void ReadNvmlHealth(const NvmlGpu& gpu);

}  // namespace lsxpu
