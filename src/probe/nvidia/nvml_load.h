#pragma once

#include <functional>
#include <vector>

#include "probe/nvidia/nvml_gpu.h"

namespace lsxpu {

// A reading that moves from moment to moment, and that can be made on its own.
struct Gauge {
  Fields fields;
  std::function<void(const NvmlGpu&)> read;
};

const std::vector<Gauge>& NvmlGauges();

void ReadNvmlMemory(const NvmlGpu& gpu);
// The topics load and clocks, as far as they are among `topics`.
void ReadNvmlLoad(const NvmlGpu& card, Topics topics);

}  // namespace lsxpu
