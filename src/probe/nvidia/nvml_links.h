#pragma once

#include <vector>

#include "probe/nvidia/nvml_gpu.h"

namespace lsxpu {

// Counts each card's NVLink links, and adds a link for each pair that NVML knows something of.
void ReadNvmlLinks(const std::vector<NvmlGpu>& cards, Findings& findings);

}  // namespace lsxpu
