// Product names from the pci.ids that the running machine has installed. It is a dictionary,
// not a fact about a machine, so it serves a sysroot too.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace lsxpu {

std::optional<std::string> PciVendorName(uint32_t vendor);
std::optional<std::string> PciProductName(uint32_t vendor, uint32_t device);

}  // namespace lsxpu
