#include "probe/pci/distances.h"

#include <algorithm>
#include <map>

#include "model/inventory.h"
#include "model/pci_address.h"

namespace lsxpu {
namespace {

// Nothing where the machine does not say enough to tell.
std::optional<v1::LinkType> PcieDistance(const Sighting& a, const Sighting& b) {
  const auto [a_rest, b_rest] = std::ranges::mismatch(a.pci_path(), b.pci_path());
  if (a_rest != a.pci_path().begin()) {
    if (!PciAddress::Parse(*std::prev(a_rest))) return v1::LINK_TYPE_HOST_BRIDGE;
    // Behind one switch, each has only its own downstream port left.
    const bool one = a.pci_path().end() - a_rest <= 1 && b.pci_path().end() - b_rest <= 1;
    return one ? v1::LINK_TYPE_PCIE_SWITCH : v1::LINK_TYPE_PCIE_SWITCHES;
  }
  if (!a.device().has_numa_node() || !b.device().has_numa_node()) return std::nullopt;
  if (a.device().numa_node() != b.device().numa_node()) return v1::LINK_TYPE_SYSTEM;
  if (a.pci_path().empty() || b.pci_path().empty()) return std::nullopt;
  return v1::LINK_TYPE_NUMA_NODE;
}

Sighting LocationOf(const v1::Device& device, const Findings& pci) {
  Sighting location;
  for (const Sighting& card : pci.sightings()) {
    if (card.device().pci_bus_id() == device.pci_bus_id())
      *location.mutable_pci_path() = card.pci_path();
  }
  if (device.has_numa_node()) location.mutable_device()->set_numa_node(device.numa_node());
  return location;
}

void FindNearestRdma(const Sighting& location, const Findings& pcie, v1::Device& device) {
  for (const Sighting& card : pcie.rdma_cards()) {
    const auto distance = PcieDistance(location, card);
    if (distance && (!device.has_rdma_link() || *distance < device.rdma_link())) {
      device.set_rdma_device(card.device().name());
      device.set_rdma_link(*distance);
    }
  }
  if (!device.has_rdma_device() && pcie.rdma_cards_size() == 1) {
    device.set_rdma_device(pcie.rdma_cards(0).device().name());
  }
}

}  // namespace

void AddDistances(const Findings& pci, const Findings& pcie, v1::Host& host) {
  std::map<std::pair<std::string, std::string>, v1::Link> reported;
  for (const v1::Link& link : host.links())
    reported.try_emplace(std::minmax(link.from(), link.to()), link);
  host.clear_links();

  std::vector<std::pair<const v1::Device*, Sighting>> gpus;
  for (v1::Device& device : *host.mutable_devices()) {
    if (device.type() == v1::DEVICE_TYPE_CPU) continue;
    Sighting location = LocationOf(device, pci);
    FindNearestRdma(location, pcie, device);
    // MIG slices have no links: no peer can reach them.
    if (IsGpu(device) && !IsMigSlice(device)) gpus.emplace_back(&device, std::move(location));
  }
  for (auto a = gpus.begin(); a != gpus.end(); ++a) {
    for (auto b = a + 1; b != gpus.end(); ++b) {
      const std::string from = PlaceOf(*a->first);
      const std::string to = PlaceOf(*b->first);
      v1::Link link = reported[std::minmax(from, to)];
      if (a->first->has_pci_bus_id() && a->first->pci_bus_id() == b->first->pci_bus_id()) {
        link.set_type(v1::LINK_TYPE_SAME_CARD);
      } else if (const auto distance = PcieDistance(a->second, b->second);
                 distance && !link.has_type()) {
        link.set_type(*distance);
      }
      if (!link.has_type() && !link.has_peer_access()) continue;
      link.set_from(from);
      link.set_to(to);
      *host.add_links() = std::move(link);
    }
  }
}

}  // namespace lsxpu
