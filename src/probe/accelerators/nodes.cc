#include "probe/accelerators/nodes.h"

#include <fmt/format.h>

#include "model/vendors.h"
#include "probe/base/diagnosis.h"
#include "probe/pci/pci.h"

namespace lsxpu {
namespace {

std::vector<std::string> NodesOf(const SysDir& root, const SysDir& dir, const v1::Device& card) {
  for (const unsigned number : dir.Dir("accel").Numbered("accel").Required()) {
    const std::string old_place = fmt::format("/dev/accel{}", number);
    return {root.Exists("." + old_place) ? old_place : fmt::format("/dev/accel/accel{}", number)};
  }
  if (const auto group = dir.LinkName("iommu_group");
      group && card.kernel_driver().starts_with("vfio")) {
    return {"/dev/vfio/" + *group};
  }
  const Vendor::Product* product = FindProduct(card);
  if (product == nullptr || product->node_prefix.empty()) return {};
  const std::string prefix(product->node_prefix);
  std::vector<std::string> nodes;
  for (const unsigned number : root.Dir("dev").Numbered(Split(prefix, '/').back()).Required())
    nodes.push_back(prefix + std::to_string(number));
  return nodes.empty() ? std::vector{prefix + "0"} : nodes;
}

}  // namespace

void ProbeAccelerators(const SysDir& root, const PciCards& cards, Reporter& reporter) {
  for (const v1::Device& card : cards) {
    const SysDir dir = PciDir(root, card.pci_bus_id());
    Sighting sighting;
    if (Lower(dir.Line("status").ValueOr("")) == "malfunction") sighting.set_error(EIO);
    // To open a node can lock a job out, so access is only asked about.
    for (const std::string& path :
         root.live() ? NodesOf(root, dir, card) : std::vector<std::string>())
      *sighting.add_nodes() = CheckNode(path);
    reporter.Send(sighting);
  }
}

}  // namespace lsxpu
