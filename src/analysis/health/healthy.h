#pragma once

#include <string>

#include "lsxpu/v1/inventory.pb.h"

namespace lsxpu {

// Gives every device but the CPU its `healthy`, or the reason why that is not known.
void DeriveHealthy(v1::Host& host);

// "is unhealthy: 5 uncorrected errors since the driver was loaded".
std::string DescribeFailure(const v1::Host& host, const v1::Device& gpu);

}  // namespace lsxpu
