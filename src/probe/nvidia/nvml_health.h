#pragma once

#include "probe/nvidia/nvml_gpu.h"

namespace lsxpu {

// Memory errors, PCIe replays and the fabric.
void ReadNvmlHealth(const NvmlGpu& card);

}  // namespace lsxpu
