#pragma once

#include <string>

#include "lsxpu/v1/inventory.pb.h"

namespace lsxpu {

// The GPU's line for Slurm's gres.conf. It must have a device_minor. Throws Error for a MIG slice.
std::string ToGresLine(const v1::Device& gpu, const v1::Host& host);

}  // namespace lsxpu
