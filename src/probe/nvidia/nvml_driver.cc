#include "probe/nvidia/nvml_driver.h"

#include <fmt/format.h>

#include <algorithm>

#include "model/inventory.h"
#include "model/printable.h"
#include "probe/nvidia/nvml_gpu.h"
#include "probe/nvidia/nvml_health.h"
#include "probe/nvidia/nvml_links.h"
#include "probe/nvidia/terms.h"

namespace lsxpu {
namespace {

void ReadNvmlName(const NvmlGpu& gpu) {
  if (const auto name = gpu.Text("model", nvml::kGetName)) gpu.device().set_model(*name);
  if (const auto uuid = gpu.Text("uuid", nvml::kGetUuid)) {
    // Jetson leaves the prefix out.
    const bool prefixed = uuid->starts_with("GPU-") || uuid->starts_with("MIG-");
    gpu.device().set_uuid(prefixed ? *uuid : "GPU-" + *uuid);
  }
}

void ReadNvmlMemory(const NvmlGpu& gpu) {
  const auto take = [&](const auto& memory) {
    if (!memory || memory->total == 0) return false;
    gpu.device().set_memory_size(memory->total);
    gpu.device().set_memory_free(memory->free);
    gpu.device().set_memory_source(v1::MEMORY_SOURCE_NVML);
    return true;
  };
  if (!take(gpu.Get<nvml::MemoryV2>(nullptr, nvml::kGetMemoryV2))) {
    take(gpu.Get<nvml::Memory>("memory_size", nvml::kGetMemory));
  }
}

void ReadNvmlIdentity(const NvmlGpu& gpu) {
  if (auto pci = gpu.Get<nvml::PciInfo>("pci_bus_id", nvml::kGetPciInfo)) {
    pci->bus_id.back() = '\0';
    SetPciAddress(gpu.device(), pci->bus_id.data());
    if (pci->ids != 0) gpu.device().set_pci_device_id(fmt::format("{:#06x}", pci->ids >> 16U));
  }
  ReadNvmlName(gpu);
}

void ReadNvmlConfiguration(const NvmlGpu& gpu) {
  v1::Device& device = gpu.device();
  if (const auto text = gpu.Text("serial", nvml::kGetSerial); text && *text != "N/A")
    device.set_serial(*text);
  if (const auto text = gpu.Text("vbios_version", nvml::kGetVbios)) device.set_vbios_version(*text);
  if (const auto n = gpu.Get<unsigned>("device_minor", nvml::kGetMinor); n && *n != ~0U)
    device.set_device_minor(*n);
  int major = 0;
  int minor = 0;
  if (gpu.Ask("compute_capability", nvml::kGetCapability, &major, &minor)) {
    SetCapability(device, major, minor);
  }
  const auto positive = [&](auto setter, std::optional<unsigned> value) {
    if (value && *value > 0) (device.*setter)(*value);
  };
  using D = v1::Device;
  positive(&D::set_frequency, gpu.Get<unsigned>("frequency", nvml::kGetMaxClock, nvml::kClockSm));
  positive(&D::set_memory_frequency,
           gpu.Get<unsigned>("memory_frequency", nvml::kGetMaxClock, nvml::kClockMemory));
  positive(&D::set_memory_bus_width, gpu.Get<unsigned>("memory_bus_width", nvml::kGetBusWidth));
  SetComputeMode(device, gpu.Get<int>("compute_mode", nvml::kGetComputeMode).value_or(-1));
  if (const auto on = gpu.Get<int>("persistence_mode", nvml::kGetPersistence)) {
    device.set_persistence_mode(*on != 0);
  }
  unsigned mig = 0;
  if (unsigned next_reset = 0; gpu.Ask("mig_mode", nvml::kGetMigMode, &mig, &next_reset)) {
    device.set_mig_mode(mig != 0);
  }
}

void ReadMigSlices(const DriverLibrary& library, const NvmlGpu& card, Findings& findings) {
  constexpr unsigned kMostSlots = 256;
  const unsigned slots = card.Get<unsigned>("partition", nvml::kGetMigSlots).value_or(0);
  for (unsigned slot = 0; slot < std::min(slots, kMostSlots); ++slot) {
    const auto handle = card.Get<nvml::Device>(nullptr, nvml::kGetMigHandle, slot);
    if (!handle) continue;
    const NvmlGpu slice(library, *handle, *findings.add_sightings());
    v1::Device& device = slice.device();
    device.set_id(card.device().id());
    ReadNvmlName(slice);
    ReadNvmlMemory(slice);
    std::string profile = MigProfileOf(device.model());
    if (const auto attributes = slice.Get<nvml::Attributes>("num_cores", nvml::kGetAttributes)) {
      if (attributes->multiprocessors > 0) device.set_num_cores(attributes->multiprocessors);
      if (profile.empty()) {
        profile =
            fmt::format("{}g.{}gb", attributes->gpu_slices, (attributes->memory_mb + 1023) / 1024);
      }
    }
    device.set_partition(profile.empty() ? std::to_string(slot) : profile);
    slice.sighting().set_complete(true);
  }
}

void ReadNvmlVersions(const DriverLibrary& library, v1::Device& common) {
  std::array<char, nvml::kTextSize + 1> text{};
  if (library.Call(nvml::kGetDriverVersion, text.data(), nvml::kTextSize) == nvml::kSuccess) {
    common.set_driver_version(CleanName(text.data()));
  }
  int version = 0;
  if (library.Call(nvml::kGetCudaVersion, &version) == nvml::kSuccess && version > 0) {
    (*common.mutable_environment())["cuda_driver"] = FormatCudaVersion(version);
  }
}

}  // namespace

void ProbeNvml(const std::optional<std::string>& driver_dir, Reporter& reporter) {
  const auto library =
      DriverLibrary::Load("libnvidia-ml.so.1", driver_dir, nvml::kFunctionNotFound, reporter);
  if (!library) return;
  Findings& findings = reporter.findings();
  unsigned count = 0;
  int error = library->Call(nvml::kInit);
  if (error == nvml::kSuccess) error = library->Call(nvml::kGetCount, &count);
  findings.set_init_error(error);
  if (error != nvml::kSuccess) {
    reporter.Conclude(error == nvml::kDriverNotLoaded ? v1::OUTCOME_UNAVAILABLE : v1::OUTCOME_ERROR,
                      findings.library() + ": " + DescribeNvmlError(error));
    return;
  }
  ReadNvmlVersions(*library, *findings.mutable_common());

  std::vector<NvmlGpu> cards;
  for (unsigned index = 0; index < count; ++index) {
    reporter.Publish();
    Sighting& sighting = *findings.add_sightings();
    sighting.mutable_device()->set_id(index);
    nvml::Device handle = nullptr;
    sighting.set_error(library->Call(nvml::kGetHandle, index, &handle));
    if (sighting.error() == nvml::kSuccess) {
      const NvmlGpu& card = cards.emplace_back(*library, handle, sighting);
      ReadNvmlIdentity(card);
      reporter.Publish();
      ReadNvmlConfiguration(card);
      ReadNvmlMemory(card);
      ReadNvmlHealth(card);
      if (card.device().mig_mode()) ReadMigSlices(*library, card, findings);
    }
    sighting.set_complete(true);
  }
  reporter.Publish();
  ReadNvmlLinks(cards, findings);
}

}  // namespace lsxpu
