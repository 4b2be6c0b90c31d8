// Joins what PCI, the kernel module, NVML and CUDA say of the NVIDIA GPUs. Reads nothing.
#pragma once

#include <optional>
#include <vector>

#include "lsxpu/v1/inventory.pb.h"
#include "probe/base/masks.h"
#include "probe/base/pool.h"

namespace lsxpu {

struct NvidiaEvidence {
  std::vector<v1::Device> pci_cards;
  Findings kernel;
  Findings nvml;
  Findings cuda;
  std::optional<Mask> mask;
  // CUDA_DEVICE_ORDER is PCI_BUS_ID.
  bool pci_order = false;
  // The running machine, where a card without a driver link really has no driver.
  bool live = false;
};

// One GPU or MIG slice, and which sources know it.
struct NvidiaGpu {
  v1::Device device;
  const Sighting* kernel = nullptr;
  const Sighting* nvml = nullptr;
  bool in_cuda = false;
  // For a slice, the position of its card.
  std::optional<size_t> card;
};

// Adds the GPUs with their states, their links, and what there is to say of the mask.
void AddNvidiaGpus(const NvidiaEvidence& evidence, v1::Host& host);

}  // namespace lsxpu
