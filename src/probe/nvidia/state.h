// Finds the first layer at which each NVIDIA GPU stops being usable.
#pragma once

#include <vector>

#include "probe/nvidia/evidence.h"

namespace lsxpu {

// False for a card that belongs to another driver or was not given to this container.
bool MayBeKnownToDriver(const NvidiaGpu& gpu, const NvidiaEvidence& evidence);

// Sets each GPU's state, and notes on the host what the mask does.
void DecideNvidiaStates(const NvidiaEvidence& evidence, std::vector<NvidiaGpu>& gpus,
                        v1::Host& host);

}  // namespace lsxpu
