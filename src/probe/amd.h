#pragma once

#include "probe/isolation.h"
#include "probe/sysroot.h"

namespace lsxpu {

// Lists KFD's GPU nodes, marked `complete`, and then the AMD cards in `pci` that have no node.
// Needs no ROCm.
void ProbeAmd(const SysDir& root, const Findings& pci, Reporter& reporter);

}  // namespace lsxpu
