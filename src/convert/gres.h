#pragma once

#include <string>

#include "lsxpu/v1/inventory.pb.h"
#include "model/inventory.h"

namespace lsxpu {

// A line of Slurm's gres.conf for each GPU, which must have a device_minor. Throws Error for a MIG
// slice.
std::string ToGresLines(const v1::Host& host, const Devices& gpus);

}  // namespace lsxpu
