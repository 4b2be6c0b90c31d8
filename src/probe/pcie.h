#pragma once

#include "probe/isolation.h"
#include "probe/sysroot.h"

namespace lsxpu {

// Reads the PCIe link of each card in `pci`, and finds the RDMA cards. Unlike the listing of the
// cards, reading a link talks to the hardware.
void ProbePcie(const SysDir& root, const Findings& pci, Reporter& reporter);

}  // namespace lsxpu
