#include "probe/nvidia/merge.h"

#include <algorithm>

#include "model/inventory.h"
#include "model/strings.h"
#include "probe/nvidia/state.h"
#include "probe/pci/pci.h"

namespace lsxpu {
namespace {

using NvidiaGpus = std::vector<NvidiaGpu>;

NvidiaGpu& AddGpu(NvidiaGpus& gpus) {
  return gpus.emplace_back(NvidiaGpu{.device = DeviceOfVendor(kNvidiaVendor)});
}

// The prefix is left out: only NVML knows for sure whether it is "GPU-" or "MIG-".
bool SameUuid(const v1::Device& a, const v1::Device& b) {
  return a.uuid().size() > 4 && b.uuid().size() > 4 &&
         Lower(a.uuid().substr(4)) == Lower(b.uuid().substr(4));
}

bool SameAddress(const v1::Device& a, const v1::Device& b) {
  return a.has_pci_bus_id() && a.pci_bus_id() == b.pci_bus_id();
}

template <typename Predicate>
NvidiaGpu* FindGpu(NvidiaGpus& gpus, const Predicate& predicate) {
  const auto found = std::ranges::find_if(gpus, predicate);
  return found == gpus.end() ? nullptr : &*found;
}

NvidiaGpu& CardAt(NvidiaGpus& gpus, const v1::Device& seen) {
  NvidiaGpu* card = FindGpu(gpus, [&](const NvidiaGpu& gpu) {
    return !gpu.card &&
           (seen.has_pci_bus_id() ? SameAddress(gpu.device, seen) : SameUuid(gpu.device, seen));
  });
  return card != nullptr ? *card : AddGpu(gpus);
}

// A slice starts as its card, less what belongs to the card as a whole.
NvidiaGpu& AddSlice(NvidiaGpus& gpus, const NvidiaGpu& card) {
  NvidiaGpu slice = {.device = card.device, .card = static_cast<size_t>(&card - gpus.data())};
  v1::Device& device = slice.device;
  if (card.device.has_uuid()) device.set_parent(card.device.uuid());
  device.clear_uuid();
  device.clear_serial();
  device.clear_memory_size();
  device.clear_memory_free();
  device.clear_memory_source();
  device.clear_memory_bus_width();
  device.clear_utilization();
  device.clear_power();
  device.clear_nvlinks();
  device.clear_mig_mode();
  device.clear_unreadable();
  return gpus.emplace_back(std::move(slice));
}

// NVML gives no address for a card whose handle it refuses. Such cards are the ones that PCI or
// the kernel lists and NVML does not, and NVML counts in the order of their addresses.
void JoinNamelessCards(const std::vector<const Sighting*>& nameless, const NvidiaEvidence& evidence,
                       NvidiaGpus& gpus) {
  std::vector<size_t> unlisted;
  for (size_t i = 0; i < gpus.size(); ++i) {
    if (gpus[i].nvml == nullptr && !gpus[i].card && !gpus[i].in_cuda &&
        MayBeKnownToDriver(gpus[i], evidence)) {
      unlisted.push_back(i);
    }
  }
  const bool certain = unlisted.size() == nameless.size();
  for (size_t i = 0; i < nameless.size(); ++i) {
    if (i >= unlisted.size()) {
      NvidiaGpu& gpu = AddGpu(gpus);
      gpu.nvml = nameless[i];
      gpu.device.MergeFrom(nameless[i]->device());
    } else if (certain) {
      gpus[unlisted[i]].device.MergeFrom(nameless[i]->device());
    }
  }
  for (size_t i = 0; i < unlisted.size() && !nameless.empty(); ++i) {
    gpus[unlisted[i]].nvml = nameless[certain ? i : 0];
  }
}

std::vector<const Sighting*> JoinNvml(const Findings& nvml, NvidiaGpus& gpus) {
  std::vector<const Sighting*> nameless;
  const v1::Device* last_card = nullptr;
  for (const Sighting& sighting : nvml.sightings()) {
    const v1::Device& seen = sighting.device();
    const bool slice = seen.has_partition() && last_card != nullptr;
    if (!slice && !seen.has_pci_bus_id() && !seen.has_uuid()) {
      nameless.push_back(&sighting);
      continue;
    }
    if (!slice) last_card = &seen;
    NvidiaGpu& gpu = slice ? AddSlice(gpus, CardAt(gpus, *last_card)) : CardAt(gpus, seen);
    gpu.nvml = &sighting;
    gpu.device.MergeFrom(seen);
  }
  return nameless;
}

NvidiaGpu& MatchForCuda(NvidiaGpus& gpus, const v1::Device& seen) {
  // Some virtual GPUs share a UUID, so the address must not contradict it.
  NvidiaGpu* known = FindGpu(gpus, [&](const NvidiaGpu& gpu) {
    return !gpu.in_cuda && SameUuid(gpu.device, seen) && SameAddress(gpu.device, seen);
  });
  if (known == nullptr) {
    known = FindGpu(
        gpus, [&](const NvidiaGpu& gpu) { return !gpu.in_cuda && SameUuid(gpu.device, seen); });
  }
  if (known != nullptr && (known->card || !seen.has_partition())) return *known;
  NvidiaGpu& card = known != nullptr ? *known : CardAt(gpus, seen);
  if (!seen.has_partition()) return card;
  card.device.set_mig_mode(true);
  if (seen.has_pci_bus_id()) card.device.set_pci_bus_id(seen.pci_bus_id());
  return AddSlice(gpus, card);
}

void JoinCuda(const Findings& cuda, NvidiaGpus& gpus) {
  for (const Sighting& sighting : cuda.sightings()) {
    v1::Device seen = sighting.device();
    NvidiaGpu& gpu = MatchForCuda(gpus, seen);
    if (gpu.nvml != nullptr) {
      if (gpu.device.has_uuid()) seen.clear_uuid();
      if (gpu.device.has_model()) seen.clear_model();
      seen.clear_partition();
    }
    // CUDA makes up an address for a GPU that is not on PCI.
    if (gpu.device.has_pci_bus_id() || seen.integrated()) seen.clear_pci_bus_id();
    gpu.in_cuda = true;
    gpu.device.MergeFrom(seen);
  }
}

// Jetson's NVML may name its one GPU and give neither address nor UUID.
bool JoinOnlyGpu(const std::vector<const Sighting*>& nameless, NvidiaGpus& gpus) {
  if (nameless.size() != 1 || nameless[0]->error() != 0 || gpus.size() != 1 ||
      gpus[0].nvml != nullptr) {
    return false;
  }
  gpus[0].nvml = nameless[0];
  gpus[0].device.MergeFrom(nameless[0]->device());
  return true;
}

void DeriveFacts(const NvidiaEvidence& evidence, v1::Device& device) {
  const v1::Device& host = evidence.kernel.common();
  if (host.has_driver_version()) device.set_driver_version(host.driver_version());
  device.MergeFrom(evidence.nvml.common());
  device.MergeFrom(evidence.cuda.common());
  if (!device.has_frequency() && device.has_boost_frequency()) {
    device.set_frequency(device.boost_frequency());
  }
  if (device.integrated() && !device.has_memory_size()) {
    if (host.has_memory_size()) {
      device.set_memory_size(host.memory_size());
      if (host.has_memory_free()) device.set_memory_free(host.memory_free());
      device.set_memory_source(v1::MEMORY_SOURCE_HOST_RAM);
    } else if (device.has_usable_memory()) {
      device.set_memory_size(device.usable_memory());
      device.set_memory_source(v1::MEMORY_SOURCE_CUDA);
    }
  }
  // Two transfers a clock, for HBM and GDDR alike. A slice or a shared bus gets only a part.
  if (device.has_memory_frequency() && device.has_memory_bus_width() && !device.has_partition() &&
      !device.integrated()) {
    device.set_bandwidth(uint64_t{2} * device.memory_frequency() * 1000 *
                         device.memory_bus_width() / 8);
  }
}

}  // namespace

void AddNvidiaGpus(const NvidiaEvidence& evidence, v1::Host& host) {
  NvidiaGpus gpus;
  for (const v1::Device& card : evidence.pci_cards) gpus.push_back({.device = card});
  for (const Sighting& sighting : evidence.kernel.sightings()) {
    NvidiaGpu& gpu = CardAt(gpus, sighting.device());
    gpu.kernel = &sighting;
    gpu.device.MergeFrom(sighting.device());
  }
  const auto nameless = JoinNvml(evidence.nvml, gpus);
  JoinCuda(evidence.cuda, gpus);
  if (!JoinOnlyGpu(nameless, gpus)) JoinNamelessCards(nameless, evidence, gpus);

  for (NvidiaGpu& gpu : gpus) DeriveFacts(evidence, gpu.device);
  DecideNvidiaStates(evidence, gpus, host);
  for (NvidiaGpu& gpu : gpus) *host.add_devices() = std::move(gpu.device);
  host.mutable_links()->MergeFrom(evidence.nvml.links());
}

}  // namespace lsxpu
