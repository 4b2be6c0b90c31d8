#include "probe/intel/backend.h"

#include "probe/intel/level_zero.h"
#include "probe/intel/merge.h"
#include "probe/intel/sysfs.h"

namespace lsxpu {
namespace {

class IntelBackend : public Backend {
 public:
  explicit IntelBackend(const Site& site)
      : site_(site),
        sysfs_(site.pool.Add("intel", kKind)),
        level_zero_(site.pool.Add("level-zero", kKind)) {}

  Kinds kinds() const override { return kKind; }

  void Start(const PciCards& cards) override {
    if (!cards.empty()) {
      sysfs_.Start([&](const SysDir& root, Reporter& reporter) {
        ProbeIntelSysfs(root, cards, site_.needs, reporter);
      });
    }
    if (!site_.live && !site_.driver_dir) return;
    level_zero_.Start([&](const SysDir& /*root*/,
                          Reporter& reporter) { ProbeLevelZero(site_.driver_dir, reporter); },
                      Probe::Later::kStaysAlive);
  }

  void Merge(const PciCards& cards, v1::Host& host) override {
    AddIntelGpus({.pci_cards = cards,
                  .sysfs = sysfs_.Wait(Probe::Role::kDescribes, host),
                  .level_zero = level_zero_.Wait(
                      site_.wsl ? Probe::Role::kLists : Probe::Role::kDescribes, host),
                  .affinity_mask = Mask::FromEnvironment("ZE_AFFINITY_MASK"),
                  .selector = Mask::FromEnvironment("ONEAPI_DEVICE_SELECTOR"),
                  .wsl = site_.wsl},
                 host);
  }

 private:
  static constexpr Kinds kKind = {v1::KIND_XPU};

  const Site& site_;
  Probe& sysfs_;
  Probe& level_zero_;
};

}  // namespace

std::unique_ptr<Backend> MakeIntelBackend(const Site& site) {
  return std::make_unique<IntelBackend>(site);
}

}  // namespace lsxpu
