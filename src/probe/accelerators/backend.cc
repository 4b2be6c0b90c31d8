#include "probe/accelerators/backend.h"

#include <fmt/format.h>

#include <algorithm>

#include "model/inventory.h"
#include "probe/accelerators/nodes.h"
#include "probe/base/diagnosis.h"

namespace lsxpu {
namespace {

Kinds AcceleratorKinds() {
  return KindsWhere([](const Vendor& vendor) { return !vendor.products.empty(); });
}

// Some chips show as two functions of one slot.
bool IsSecondFunction(const v1::Device& card, const PciCards& cards) {
  const std::string first = card.pci_bus_id().substr(0, card.pci_bus_id().size() - 1) + "0";
  return first != card.pci_bus_id() && std::ranges::any_of(cards, [&](const v1::Device& other) {
           return other.pci_bus_id() == first && other.pci_device_id() == card.pci_device_id();
         });
}

std::optional<Diagnosis> DiagnoseAccess(const Sighting& seen, size_t like_cards) {
  const auto open =
      static_cast<size_t>(std::ranges::count(seen.nodes(), 0, &internal::NodeAccess::error));
  if (seen.nodes().empty() || open >= like_cards) return std::nullopt;
  if (open == 0) return DiagnoseNode(seen.nodes(0));
  return Diagnosis{
      v1::STATE_UNKNOWN, v1::CAUSE_NOT_ASKED,
      fmt::format("{} of {} may be opened, and nothing tells which", open, like_cards)};
}

class AcceleratorBackend : public Backend {
 public:
  explicit AcceleratorBackend(const Site& site)
      : probe_(site.pool.Add("accelerators", AcceleratorKinds())) {}

  Kinds kinds() const override { return AcceleratorKinds(); }

  void Start(const PciCards& cards) override {
    if (!cards.empty())
      probe_.Start([&](const SysDir& root, Reporter& reporter) {
        ProbeAccelerators(root, cards, reporter);
      });
  }

  void Merge(const PciCards& cards, v1::Host& host) override {
    const Findings findings = probe_.Wait(Probe::Role::kDescribes, host);
    for (size_t i = 0; i < cards.size(); ++i) {
      if (IsSecondFunction(cards[i], cards)) continue;
      v1::Device& device = *host.add_devices() = cards[i];
      if (const Vendor::Product* product = FindProduct(device);
          product != nullptr && product->gibibytes > 0) {
        device.set_memory_size(uint64_t{product->gibibytes} << 30U);
        device.set_memory_source(v1::MEMORY_SOURCE_PRODUCT);
      }
      device.set_state(v1::STATE_USABLE);
      if (const auto diagnosis = Diagnose(cards, static_cast<int>(i), findings))
        Apply(*diagnosis, device);
    }
  }

 private:
  std::optional<Diagnosis> Diagnose(const PciCards& cards, int position,
                                    const Findings& findings) const {
    const v1::Device& card = cards[position];
    if (!card.has_kernel_driver())
      return Diagnosis{v1::STATE_NO_DRIVER, v1::CAUSE_NO_KERNEL_DRIVER,
                       "no kernel driver is bound to it"};
    if (card.kernel_driver().starts_with("vfio") && !VendorOf(card).uses_vfio) {
      return Diagnosis{v1::STATE_NO_DRIVER, v1::CAUSE_OTHER_KERNEL_DRIVER,
                       "the kernel driver " + card.kernel_driver() + " holds it"};
    }
    if (position >= findings.sightings_size())
      return probe_.started() ? DiagnoseFailedProbe("accelerators", findings) : DiagnoseNotAsked();
    const Sighting& seen = findings.sightings(position);
    if (seen.error() != 0)
      return Diagnosis{v1::STATE_BROKEN, v1::CAUSE_HARDWARE_FAULT,
                       "its driver reports a malfunction"};
    const auto shares_nodes = [&](const Sighting& other) {
      return !other.nodes().empty() && !seen.nodes().empty() &&
             other.nodes(0).path() == seen.nodes(0).path();
    };
    return DiagnoseAccess(
        seen, static_cast<size_t>(std::ranges::count_if(findings.sightings(), shares_nodes)));
  }

  Probe& probe_;
};

}  // namespace

std::unique_ptr<Backend> MakeAcceleratorBackend(const Site& site) {
  return std::make_unique<AcceleratorBackend>(site);
}

}  // namespace lsxpu
