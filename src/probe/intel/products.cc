#include "probe/intel/products.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "model/vendors.h"

namespace lsxpu {

void DescribeIntelProduct(v1::Device& card) {
  // DG1, Arc A and Flex, Max, Arc B, and their successor.
  constexpr auto kDiscrete = std::to_array<std::pair<uint32_t, uint32_t>>({{0x4905, 0x4909},
                                                                           {0x4f80, 0x4f88},
                                                                           {0x5690, 0x56c2},
                                                                           {0x0bd0, 0x0bdb},
                                                                           {0x0b69, 0x0b69},
                                                                           {0x0b6e, 0x0b6e},
                                                                           {0xe202, 0xe223},
                                                                           {0x674c, 0x6750}});
  constexpr auto kNames =
      std::to_array<std::pair<uint32_t, const char*>>({{0xe20b, "Arc B580"},
                                                       {0xe20c, "Arc B570"},
                                                       {0xe211, "Arc Pro B60"},
                                                       {0xe212, "Arc Pro B50"},
                                                       {0xe223, "Arc Pro B70"}});
  const uint32_t id = ParsePciId(card.pci_device_id());
  // A virtual machine can put any card at the address of the integrated one, so the id decides
  // first.
  if (std::ranges::any_of(kDiscrete,
                          [&](const auto& ids) { return ids.first <= id && id <= ids.second; })) {
    card.set_integrated(false);
  } else if (id != 0 && card.pci_bus_id().starts_with("0000:00:02.")) {
    card.set_integrated(true);
  }
  for (const auto& [named, name] : kNames) {
    if (named != id || card.has_model()) continue;
    card.set_model(name);
    card.set_model_source(v1::MODEL_SOURCE_PCI);
  }
}

}  // namespace lsxpu
