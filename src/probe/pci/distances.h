#pragma once

#include "lsxpu/v1/inventory.pb.h"
#include "probe/base/pool.h"

namespace lsxpu {

// Leaves the host one link for each pair of GPUs that anything is known of, in device order: the
// driver's, else the PCIe distance. Gives each GPU its nearest RDMA card.
void AddDistances(const Findings& pci, const Findings& pcie, v1::Host& host);

}  // namespace lsxpu
