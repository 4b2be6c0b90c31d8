// Makes the record of what PCI, the kernel module, NVML and CUDA say. Reads nothing.
#pragma once

#include "probe/nvidia/evidence.h"

namespace lsxpu {

// Adds the GPUs with their states, their links, and what there is to say of the mask.
void AddNvidiaGpus(const NvidiaEvidence& evidence, v1::Host& host);

}  // namespace lsxpu
