#include "probe/pci/distances.h"

#include <algorithm>
#include <utility>

#include "model/inventory.h"
#include "model/links.h"
#include "model/pci_address.h"
#include "model/reading.h"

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
    if (!distance) {
      // This card may be the nearest.
      const bool failed = IsMarkedFailed(field::kNumaNode, device) ||
                          IsMarkedFailed(field::kNumaNode, card.device());
      if (!failed || pcie.rdma_cards_size() == 1) continue;
      for (const Field* field : {&field::kRdmaDevice, &field::kRdmaLink}) {
        ClearReading(*field, device);
        MarkGap(device, *field, {Known::kFailed, "a NUMA node could not be read"});
      }
      return;
    }
    if (!device.has_rdma_link() || DistanceOf(*distance) < DistanceOf(device.rdma_link())) {
      device.set_rdma_device(card.device().name());
      device.set_rdma_link(*distance);
    }
  }
  if (!device.has_rdma_device() && pcie.rdma_cards_size() == 1) {
    device.set_rdma_device(pcie.rdma_cards(0).device().name());
  }
}

}  // namespace

void AddNearestRdma(const Findings& pci, const Findings& pcie, v1::Host& host) {
  for (v1::Device& device : *host.mutable_devices()) {
    if (IsCpu(device) || IsPort(device)) continue;
    device.MergeFrom(pcie.common());
    FindNearestRdma(LocationOf(device, pci), pcie, device);
  }
}

void AddDistances(const Findings& pci, v1::Host& host) {
  struct End {
    const v1::Device* device;
    std::string place;
    Sighting location;
  };
  std::vector<End> ends;
  for (const v1::Device& device : host.devices()) {
    if (IsGpu(device) && !IsSlice(device))
      ends.push_back({&device, PlaceOf(device), LocationOf(device, pci)});
  }
  const auto from_drivers = std::exchange(*host.mutable_links(), {});
  const LinkIndex reported(from_drivers);
  for (auto a = ends.begin(); a != ends.end(); ++a) {
    for (auto b = a + 1; b != ends.end(); ++b) {
      v1::Link link = reported.Between(a->place, b->place);
      if (a->device->has_pci_bus_id() && a->device->pci_bus_id() == b->device->pci_bus_id()) {
        link.set_type(v1::LINK_TYPE_SAME_CARD);
      } else if (!link.has_type() && !link.has_unreadable()) {
        if (const auto distance = PcieDistance(a->location, b->location)) link.set_type(*distance);
      }
      if (!link.has_type() && !link.has_peer_access() && !link.has_unreadable()) continue;
      link.set_from(a->place);
      link.set_to(b->place);
      *host.add_links() = std::move(link);
    }
  }
}

}  // namespace lsxpu
