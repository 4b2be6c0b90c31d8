// Product names from the id lists that the running machine has installed. They are dictionaries,
// not facts about a machine, so they serve a sysroot too.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace lsxpu {

// From pci.ids.
std::optional<std::string> PciVendorName(uint32_t vendor);
std::optional<std::string> PciProductName(uint32_t vendor, uint32_t device);

// From libdrm's amdgpu.ids, where the revision tells the products of one chip apart.
std::optional<std::string> AmdProductName(uint32_t device, uint32_t revision);

}  // namespace lsxpu
