#include "probe/probe.h"

#include <google/protobuf/util/time_util.h>
#include <sys/utsname.h>

#include <algorithm>
#include <ctime>
#include <set>

#include "model/enum_names.h"
#include "model/environment.h"
#include "model/inventory.h"
#include "model/printable.h"
#include "probe/amd/amd.h"
#include "probe/amd/kfd.h"
#include "probe/amd/merge.h"
#include "probe/base/affinity.h"
#include "probe/cpu/cpu.h"
#include "probe/nvidia/cuda_driver.h"
#include "probe/nvidia/kernel.h"
#include "probe/nvidia/libraries.h"
#include "probe/nvidia/merge.h"
#include "probe/nvidia/nvml_driver.h"
#include "probe/pci/distances.h"
#include "probe/pci/pci.h"
#include "probe/pci/pcie.h"

namespace lsxpu {
namespace {

using google::protobuf::util::TimeUtil;

constexpr Kinds kCpuKind = {v1::DEVICE_TYPE_CPU};
constexpr Kinds kCudaKind = {v1::DEVICE_TYPE_CUDA};
constexpr Kinds kRocmKind = {v1::DEVICE_TYPE_ROCM};

SysDir OpenRoot(const ProbeOptions& options) {
  return options.sysroot ? SysDir::Sysroot(*options.sysroot) : SysDir::Live();
}

void DescribeHost(const SysDir& root, v1::Host& host) {
  std::optional<std::string> name;
  std::optional<std::string> kernel;
  if (utsname system = {}; root.live() && uname(&system) == 0) {
    name = CleanName(system.nodename);
    kernel = CleanName(system.release);
  } else {
    name =
        root.Line("proc/sys/kernel/hostname").value_or(CleanName(Split(root.path(), '/').back()));
    kernel = root.Line("proc/sys/kernel/osrelease");
  }
  host.set_name(name->empty() ? "localhost" : *name);
  host.set_format_version(kFormatVersion);
  if (kernel) host.set_kernel(*kernel);
  if (const auto boot = root.Line("proc/sys/kernel/random/boot_id")) host.set_boot_id(*boot);
  // A sysroot was captured at some other time.
  if (root.live())
    host.set_time(TimeUtil::ToString(TimeUtil::SecondsToTimestamp(std::time(nullptr))));
}

// A device with no ordinal goes by its place, or failing that by NVML's index.
void NameDevices(v1::Host& host) {
  std::set<std::string> taken;
  for (v1::Device& device : *host.mutable_devices()) {
    std::string name = device.has_ordinal()
                           ? NameOf(device.type()) + ":" + std::to_string(device.ordinal())
                           : PlaceOf(device);
    if (name.empty() || (IsMigSlice(device) && !device.has_uuid() && !device.has_ordinal())) {
      name = "nvml:" + std::to_string(device.id());
    }
    const std::string base = name;
    for (int twin = 1; !taken.insert(name).second; ++twin) name = base + "/" + std::to_string(twin);
    device.set_name(name);
    device.set_host(host.name());
    if (host.has_kernel()) (*device.mutable_environment())["kernel"] = host.kernel();
  }
}

class HostProber {
 public:
  explicit HostProber(const ProbeOptions& options)
      : options_(options), root_(OpenRoot(options)), pool_(options.timeout) {}

  v1::Host Run() {
    const bool gpus = Wants(Kinds::Gpus());
    if (Wants(kCpuKind)) StartCpu();
    if (gpus) Start("pci", ProbePci);
    // The drivers are slowest, so they start without waiting for PCI if anything points to them.
    if (Wants(kCudaKind) && (options_.driver_dir || HasNvidiaDriverSign(root_))) StartNvidia();
    DescribeHost(root_, host_);
    if (options_.meanwhile) options_.meanwhile();

    if (gpus) {
      pci_ = Collect("pci", Kinds::Gpus(), true);
      StartCardProbes();
    }
    if (Wants(kCpuKind)) AddCpu();
    if (gpus) {
      pcie_ = Collect("pcie", Kinds::Gpus(), false);
      AddNvidia();
      AddAmd();
      AddOthers();
    }
    SortDevices(host_);
    NameDevices(host_);
    AddDistances(pci_, pcie_, host_);
    if (options_.reap) pool_.Reap();
    return std::move(host_);
  }

 private:
  bool Wants(Kinds kinds) const { return options_.kinds.Meets(kinds); }

  // A child has closed the parent's descriptors, so it opens the root anew.
  template <typename Probe>
  void Start(const std::string& name, const Probe& probe) {
    pool_.Start(name, [&](Reporter& reporter) { probe(OpenRoot(options_), reporter); });
  }

  Findings Collect(const std::string& name, Kinds kinds, bool lists_devices) {
    Findings findings = pool_.Wait(name);
    v1::ProbeReport& report = *host_.add_probes();
    report.set_probe(name);
    report.set_outcome(findings.outcome());
    if (!findings.message().empty()) report.set_message(findings.message());
    for (const v1::DeviceType type : kDeviceTypes) {
      if (kinds.Has(type)) report.add_kinds(type);
    }
    if (lists_devices) report.set_lists_devices(true);
    return findings;
  }

  void StartCpu() {
    const auto affinity = GetAffinity();
    const auto child = pool_.Start(
        "cpu", [&](Reporter& reporter) { ProbeCpu(OpenRoot(options_), affinity, reporter); });
    if (child && affinity) MoveToAnotherCpu(*child, *affinity);
  }

  void StartNvidia() {
    const bool drivers = root_.live() || options_.driver_dir;
    if (drivers) {
      pool_.Start("cuda", [&](Reporter& reporter) { ProbeCuda(options_.driver_dir, reporter); });
      pool_.Start("nvml", [&](Reporter& reporter) { ProbeNvml(options_.driver_dir, reporter); });
    }
    Start("nvidia-kernel", ProbeNvidiaKernel);
    // The Toolkit that counts is the one on the machine whose driver is loaded.
    pool_.Start("cuda-libraries", [&](Reporter& reporter) {
      ProbeCudaLibraries(drivers ? SysDir::Live() : OpenRoot(options_), reporter);
    });
  }

  void StartCardProbes() {
    if (Wants(kCudaKind) && !CardsOf(v1::DEVICE_TYPE_CUDA).empty()) StartNvidia();
    if (Wants(kRocmKind) &&
        (!CardsOf(v1::DEVICE_TYPE_ROCM).empty() || root_.Exists(kKfdTopology))) {
      Start("amd", [&](const SysDir& root, Reporter& reporter) { ProbeAmd(root, pci_, reporter); });
      Start("rocm-libraries", ProbeRocmLibraries);
    }
    if (!pci_.sightings().empty()) {
      Start("pcie",
            [&](const SysDir& root, Reporter& reporter) { ProbePcie(root, pci_, reporter); });
    }
  }

  std::vector<v1::Device> CardsOf(v1::DeviceType type) const {
    std::vector<v1::Device> cards;
    for (const Sighting& card : pci_.sightings()) {
      if (card.device().type() != type) continue;
      cards.push_back(card.device());
      for (const Sighting& link : pcie_.sightings()) {
        if (link.device().pci_bus_id() == card.device().pci_bus_id())
          cards.back().MergeFrom(link.device());
      }
    }
    return cards;
  }

  void AddCpu() {
    Findings findings = Collect("cpu", kCpuKind, false);
    v1::Device& cpu = *host_.add_devices() = std::move(*findings.mutable_common());
    cpu.set_type(v1::DEVICE_TYPE_CPU);
    cpu.set_category(v1::CATEGORY_CPU);
    cpu.set_id(0);
    cpu.set_ordinal(0);
    cpu.set_state(v1::STATE_USABLE);
    host_.mutable_numa_nodes()->Swap(findings.mutable_numa_nodes());
  }

  void AddNvidia() {
    NvidiaEvidence evidence = {.pci_cards = CardsOf(v1::DEVICE_TYPE_CUDA),
                               .mask = Mask::FromEnvironment("CUDA_VISIBLE_DEVICES"),
                               .pci_order = GetEnv("CUDA_DEVICE_ORDER") == "PCI_BUS_ID",
                               .live = root_.live()};
    evidence.kernel = Collect("nvidia-kernel", kCudaKind, false);
    evidence.nvml = Collect("nvml", kCudaKind, true);
    evidence.cuda = Collect("cuda", kCudaKind, evidence.nvml.outcome() != v1::OUTCOME_OK);
    evidence.nvml.mutable_common()->MergeFrom(Collect("cuda-libraries", kCudaKind, false).common());
    AddNvidiaGpus(evidence, host_);
  }

  void AddAmd() {
    AmdEvidence evidence = {.pci_cards = CardsOf(v1::DEVICE_TYPE_ROCM),
                            .rocr_mask = Mask::FromEnvironment("ROCR_VISIBLE_DEVICES"),
                            .hip_mask = Mask::FromEnvironment("HIP_VISIBLE_DEVICES"),
                            .gfx_override = Mask::FromEnvironment("HSA_OVERRIDE_GFX_VERSION"),
                            .live = root_.live()};
    if (!evidence.hip_mask) evidence.hip_mask = Mask::FromEnvironment("CUDA_VISIBLE_DEVICES");
    evidence.amd = Collect("amd", kRocmKind, true);
    evidence.amd.mutable_common()->MergeFrom(Collect("rocm-libraries", kRocmKind, false).common());
    AddAmdGpus(evidence, host_);
  }

  void AddOthers() {
    for (const v1::Device& card : CardsOf(v1::DEVICE_TYPE_OTHER)) {
      SetState(*host_.add_devices() = card, v1::STATE_UNSUPPORTED, v1::CAUSE_NO_RUNTIME,
               "neither CUDA nor ROCm drives it");
    }
  }

  const ProbeOptions& options_;
  SysDir root_;
  ProbePool pool_;
  v1::Host host_;
  Findings pci_;
  Findings pcie_;
};

}  // namespace

v1::Host ProbeHost(const ProbeOptions& options) { return HostProber(options).Run(); }

}  // namespace lsxpu
