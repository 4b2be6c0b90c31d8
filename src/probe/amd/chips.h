// What KFD does not say of an AMD chip, by its target.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace lsxpu {

// 90010 is "gfx90a": the last two components are hex digits.
std::string GfxName(uint32_t target_version);

bool IsAmdApu(uint32_t target_version, uint32_t pci_device);

// Depends on the kind of memory. Nothing for a chip whose memory is not known here.
std::optional<unsigned> TransfersPerMemoryClock(std::string_view gfx_name);

}  // namespace lsxpu
