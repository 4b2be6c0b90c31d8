#pragma once

#include "machine.h"
#include "probe/nvidia/cuda_abi.h"

namespace fake {

// Under the mask of this process.
const Scope& ScopeOf(lsxpu::cuda::Device device);

}  // namespace fake
