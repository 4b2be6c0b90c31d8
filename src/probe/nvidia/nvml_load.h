#pragma once

#include "probe/nvidia/nvml_gpu.h"

namespace lsxpu {

// Utilization, power, heat and throttling.
void ReadNvmlLoad(const NvmlGpu& card);

}  // namespace lsxpu
