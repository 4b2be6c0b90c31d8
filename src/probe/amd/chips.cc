#include "probe/amd/chips.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace lsxpu {

std::string GfxName(uint32_t target_version) {
  return fmt::format("gfx{}{:x}{:x}", target_version / 10000, target_version / 100 % 100,
                     target_version % 100);
}

bool IsAmdApu(uint32_t target_version, uint32_t pci_device) {
  constexpr auto kTargets = std::to_array<uint32_t>(
      {70000, 80001, 90002, 90009, 90012, 100103, 100303, 100305, 100306, 100307, 110003});
  // The MI300A shares gfx942 with discrete cards.
  constexpr uint32_t kMi300a = 0x74a0;
  const bool rdna35 = target_version / 100 == 1105;
  return rdna35 || pci_device == kMi300a ||
         std::ranges::find(kTargets, target_version) != kTargets.end();
}

std::optional<unsigned> TransfersPerMemoryClock(std::string_view gfx_name) {
  const auto is = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::find(names, gfx_name) != names.end();
  };
  // HBM2, HBM3 and GDDR6.
  if (is({"gfx900", "gfx906", "gfx908", "gfx90a"})) return 2;
  if (is({"gfx942", "gfx950"})) return 4;
  if (is({"gfx1010", "gfx1012", "gfx1030", "gfx1031", "gfx1032", "gfx1034", "gfx1100", "gfx1101",
          "gfx1102", "gfx1200", "gfx1201"})) {
    return 16;
  }
  return std::nullopt;
}

}  // namespace lsxpu
