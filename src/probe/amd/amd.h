#pragma once

#include "probe/base/pool.h"
#include "probe/base/sys_dir.h"

namespace lsxpu {

// Lists KFD's GPU nodes, marked `complete`, and then the AMD cards in `pci` that have no node.
// Needs no ROCm.
void ProbeAmd(const SysDir& root, const Findings& pci, Reporter& reporter);

}  // namespace lsxpu
