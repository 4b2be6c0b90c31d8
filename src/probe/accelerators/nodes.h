#pragma once

#include "probe/base/backend.h"

namespace lsxpu {

// Sends a sighting for each card, in their order, with the device nodes that may be its own.
void ProbeAccelerators(const SysDir& root, const PciCards& cards, Reporter& reporter);

}  // namespace lsxpu
