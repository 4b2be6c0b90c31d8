#pragma once

#include "probe/nvidia/nvml_gpu.h"

namespace lsxpu {

// Of a card or a slice.
void ReadNvmlProcesses(const NvmlGpu& gpu);

}  // namespace lsxpu
