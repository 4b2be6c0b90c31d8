#include "probe/amd/amd.h"

#include <algorithm>

#include "model/inventory.h"
#include "model/version.h"
#include "probe/amd/drm.h"
#include "probe/amd/kfd.h"
#include "probe/base/diagnosis.h"
#include "probe/pci/pci.h"

namespace lsxpu {

void ProbeAmd(const SysDir& root, const Findings& pci, Reporter& reporter) {
  Findings& findings = reporter.findings();
  ReadKfdTopology(root, pci, reporter);
  for (const Sighting& card : pci.sightings()) {
    const bool has_node = std::ranges::any_of(findings.sightings(), [&](const Sighting& node) {
      return node.device().pci_bus_id() == card.device().pci_bus_id();
    });
    if (card.device().type() == v1::DEVICE_TYPE_ROCM && !has_node) *findings.add_sightings() = card;
  }

  // Only the DKMS driver has a version of its own.
  const auto version = root.Line("sys/module/amdgpu/version");
  if (version && Version::ParseStart(*version))
    findings.mutable_common()->set_driver_version(*version);
  if (root.live()) {
    *findings.add_nodes() = CheckNode("/dev/kfd");
    for (const Sighting& sighting : findings.sightings()) {
      if (!sighting.device().has_device_minor()) continue;
      *findings.add_nodes() = CheckNode(DeviceNodeOf(sighting.device()));
    }
  }

  for (const auto read : {ReadAmdCard, ReadAmdSensors}) {
    for (Sighting& sighting : *findings.mutable_sightings()) {
      reporter.Publish();
      read(PciDir(root, sighting.device().pci_bus_id()), *sighting.mutable_device());
    }
  }
}

}  // namespace lsxpu
