#pragma once

#include "probe/nvidia/nvml_links.h"

namespace lsxpu {

// The error counters and rates of the links that are up, and the failed recoveries of all.
void ReadNvLinkErrors(const NvmlGpu& card, const NvLinks& links);

}  // namespace lsxpu
