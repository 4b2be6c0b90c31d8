#include "probe/pci/bus.h"

#include <algorithm>

#include "model/inventory.h"
#include "probe/pci/distances.h"
#include "probe/pci/pci.h"
#include "probe/pci/pcie.h"

namespace lsxpu {

void PciBus::Start() { pci_probe_.Start(ProbePci); }

void PciBus::AwaitCards(v1::Host& host) {
  pci_ = pci_probe_.Wait(Probe::Role::kLists, host);
  if (pci_.sightings().empty() || !needs_.Has(v1::TOPIC_LOCATION)) return;
  pcie_probe_.Start(
      [&](const SysDir& root, Reporter& reporter) { ProbePcie(root, pci_, needs_, reporter); });
}

void PciBus::AwaitLinks(v1::Host& host) { pcie_ = pcie_probe_.Wait(Probe::Role::kDescribes, host); }

PciCards PciBus::CardsOf(Kinds kinds) const {
  PciCards cards;
  for (int i = 0; i < pci_.sightings_size(); ++i) {
    if (!kinds.Has(KindOf(pci_.sightings(i).device()))) continue;
    v1::Device& card = cards.emplace_back(pci_.sightings(i).device());
    const auto link =
        std::ranges::find(pcie_.sightings(), card.pci_bus_id(),
                          [](const Sighting& seen) { return seen.device().pci_bus_id(); });
    if (link != pcie_.sightings().end()) {
      card.MergeFrom(link->device());
    } else if (IsFailure(pcie_.outcome()) && pcie_.outcome() != v1::OUTCOME_UNSPECIFIED) {
      MarkGaps(card,
               {&field::kPcieGeneration, &field::kPcieMaxGeneration, &field::kPcieWidth,
                &field::kPcieMaxWidth},
               GapOfProbe("pcie", pcie_));
      if (needs_.Has(v1::TOPIC_NODE))
        MarkGaps(card,
                 {&field::kPcieCorrectedErrors, &field::kPcieNonfatalErrors,
                  &field::kPcieFatalErrors, &field::kIommuMode, &field::kAcsRedirect},
                 GapOfProbe("pcie", pcie_));
    }
  }
  return cards;
}

void PciBus::AddNeighbours(v1::Host& host) const {
  if (needs_.Has(v1::TOPIC_ADAPTERS)) AddNearestRdma(pci_, pcie_, host);
  if (needs_.Has(v1::TOPIC_PEERS)) {
    AddDistances(pci_, host);
    CountPciePeers(host);
  } else {
    host.clear_links();
  }
}

}  // namespace lsxpu
