// Arm kernels give an implementer and a part number, and no name.
#pragma once

#include <string>

namespace lsxpu {

// Both give the raw numbers for what the tables lack.
std::string ArmVendorName(unsigned implementer);
std::string ArmCoreName(unsigned implementer, unsigned part);

}  // namespace lsxpu
