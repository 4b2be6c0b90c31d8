#pragma once

#include "probe/nvidia/nvml_gpu.h"

namespace lsxpu {

// Memory errors, PCIe replays and the fabric.
void ReadNvmlHealth(const NvmlGpu& card);

// Reads flash, and so comes last.
void ValidateInforom(const NvmlGpu& card);

}  // namespace lsxpu
