#pragma once

#include "lsxpu/v1/device.pb.h"

namespace lsxpu {

// Says from the PCI id whether it is integrated, and names the cards that pci.ids may lack.
void DescribeIntelProduct(v1::Device& card);

}  // namespace lsxpu
