#pragma once

#include "lsxpu/v1/inventory.pb.h"

namespace lsxpu {

// Gives every device but the CPU its `healthy`, or the reason why that is not known.
void DeriveHealthy(v1::Host& host);

}  // namespace lsxpu
