#pragma once

#include <vector>

#include "probe/nvidia/evidence.h"

namespace lsxpu {

// Gives `pci_ordinal` to each GPU of which CUDA's answer proves it. CUDA does not count a card that
// it cannot start, and under a mask nothing shows which those are.
void NumberByPci(const NvidiaEvidence& evidence, std::vector<NvidiaGpu>& gpus);

}  // namespace lsxpu
