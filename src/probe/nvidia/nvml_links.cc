#include "probe/nvidia/nvml_links.h"

#include <algorithm>
#include <map>

#include "model/inventory.h"
#include "model/pci_address.h"

namespace lsxpu {
namespace {

struct NvLinkEnds {
  unsigned to_switches = 0;
  // By PCI address. In a virtual machine the address may be junk, and then matches no card.
  std::map<std::string, unsigned> to_gpus;
  std::optional<uint64_t> megabytes_per_second;
};

NvLinkEnds ReadNvLinkEnds(const NvmlGpu& gpu) {
  NvLinkEnds ends;
  for (unsigned link = 0; link < nvml::kMaxLinks; ++link) {
    const auto up = gpu.Get<int>(nullptr, nvml::kGetLinkState, link);
    if (!up) continue;
    gpu.device().set_nvlinks(gpu.device().nvlinks() + (*up != 0 ? 1 : 0));
    if (*up == 0) continue;
    if (gpu.Get<int>(nullptr, nvml::kGetRemoteType, link) == nvml::kRemoteSwitch) {
      ++ends.to_switches;
    } else if (auto remote = gpu.Get<nvml::PciInfo>(nullptr, nvml::kGetRemotePci, link)) {
      remote->bus_id.back() = '\0';
      if (const auto address = PciAddress::Parse(remote->bus_id.data())) {
        ++ends.to_gpus[address->ToString()];
      }
    }
  }
  if (gpu.device().nvlinks() > 0) {
    ends.megabytes_per_second = gpu.FieldValue(nullptr, nvml::kFieldLinkSpeed);
  }
  return ends;
}

std::optional<v1::LinkType> LinkTypeOfAncestor(std::optional<int> ancestor) {
  if (ancestor == nvml::kAncestorBoard) return v1::LINK_TYPE_SAME_CARD;
  if (ancestor == nvml::kAncestorSwitch) return v1::LINK_TYPE_PCIE_SWITCH;
  if (ancestor == nvml::kAncestorSwitches) return v1::LINK_TYPE_PCIE_SWITCHES;
  if (ancestor == nvml::kAncestorHostBridge) return v1::LINK_TYPE_HOST_BRIDGE;
  if (ancestor == nvml::kAncestorNode) return v1::LINK_TYPE_NUMA_NODE;
  if (ancestor == nvml::kAncestorSystem) return v1::LINK_TYPE_SYSTEM;
  return std::nullopt;
}

v1::Link LinkBetweenCards(const NvmlGpu& a, const NvLinkEnds& a_ends, const NvmlGpu& b,
                          const NvLinkEnds& b_ends) {
  v1::Link link;
  link.set_from(PlaceOf(a.device()));
  link.set_to(PlaceOf(b.device()));
  const auto direct = a_ends.to_gpus.find(b.device().pci_bus_id());
  if (direct != a_ends.to_gpus.end()) {
    link.set_type(v1::LINK_TYPE_NVLINK);
    link.set_count(direct->second);
  } else if (a_ends.to_switches > 0 && b_ends.to_switches > 0) {
    link.set_type(v1::LINK_TYPE_NVSWITCH);
    link.set_count(std::min(a_ends.to_switches, b_ends.to_switches));
  } else if (const auto type =
                 LinkTypeOfAncestor(a.Get<int>(nullptr, nvml::kGetAncestor, b.handle()))) {
    link.set_type(*type);
  }
  const uint64_t speed = a_ends.megabytes_per_second.value_or(0);
  if (link.has_count() && speed > 0) link.set_bandwidth(link.count() * speed * 1000);
  if (const auto status = a.Get<int>(nullptr, nvml::kGetPeerStatus, b.handle(), nvml::kPeerRead)) {
    link.set_peer_access(*status == nvml::kPeerOk);
  }
  return link;
}

}  // namespace

void ReadNvmlLinks(const std::vector<NvmlGpu>& cards, Findings& findings) {
  std::vector<NvLinkEnds> ends;
  std::ranges::transform(cards, std::back_inserter(ends), ReadNvLinkEnds);
  for (size_t a = 0; a < cards.size(); ++a) {
    for (size_t b = a + 1; b < cards.size(); ++b) {
      // Asking a sound card about a lost one would make both look lost.
      if (cards[a].sighting().error() != 0 || cards[b].sighting().error() != 0) continue;
      *findings.add_links() = LinkBetweenCards(cards[a], ends[a], cards[b], ends[b]);
    }
  }
}

}  // namespace lsxpu
