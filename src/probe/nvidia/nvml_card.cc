#include "probe/nvidia/nvml_card.h"

#include <fmt/format.h>

#include <algorithm>

#include "probe/nvidia/terms.h"

namespace lsxpu {
namespace {

void ReadNvmlName(const NvmlGpu& gpu) {
  RecordModel(gpu.device(), gpu.Text(nvml::kGetName));
  gpu.Record(field::kUuid, gpu.Text(nvml::kGetUuid).Map([](const std::string& uuid) {
    // Jetson leaves the prefix out.
    return uuid.starts_with("GPU-") || uuid.starts_with("MIG-") ? uuid : "GPU-" + uuid;
  }));
}

v1::RecoveryAction RecoveryActionOf(double action) {
  switch (static_cast<unsigned>(std::clamp(action, 0.0, 1e9))) {
    case nvml::kRecoveryNone:
      return v1::RECOVERY_ACTION_NONE;
    case nvml::kRecoveryReset:
      return v1::RECOVERY_ACTION_RESET;
    case nvml::kRecoveryReboot:
      return v1::RECOVERY_ACTION_REBOOT;
    case nvml::kRecoveryDrain:
    case nvml::kRecoveryDrainAndReset:
      return v1::RECOVERY_ACTION_DRAIN;
    default:
      return v1::RECOVERY_ACTION_OTHER;
  }
}

void ReadNvmlMemory(const NvmlGpu& gpu) {
  const auto first_version = [](const nvml::MemoryV2& memory) {
    return nvml::Memory{memory.total, memory.free, memory.used};
  };
  const auto memory = gpu.Get<nvml::MemoryV2>(nvml::kGetMemoryV2)
                          .Map(first_version)
                          .OrElse([&] { return gpu.Get<nvml::Memory>(nvml::kGetMemory); })
                          .If([](const nvml::Memory& given) { return given.total > 0; });
  if (!Feeds(gpu.device(), {&field::kMemorySize, &field::kMemoryFree, &field::kMemorySource},
             memory))
    return;
  gpu.device().set_memory_size(memory->total);
  gpu.device().set_memory_free(memory->free);
  gpu.device().set_memory_source(v1::MEMORY_SOURCE_NVML);
}

void ReadNvmlLoad(const NvmlGpu& gpu) {
  const auto watts = [](unsigned milliwatts) { return milliwatts / 1e3; };
  gpu.Record(field::kUtilization,
             gpu.Get<nvml::Utilization>(nvml::kGetUtilization).Map(&nvml::Utilization::gpu));
  gpu.Record(field::kPower, gpu.Get<unsigned>(nvml::kGetPower).Map(watts));
  gpu.Record(field::kPowerLimit, gpu.Get<unsigned>(nvml::kGetPowerLimit).IfPositive().Map(watts));
  gpu.Record(field::kTemperature,
             gpu.Get<nvml::Temperature>(nvml::kGetTemperatureV)
                 .Map(&nvml::Temperature::celsius)
                 .OrElse([&] {
                   return gpu.Get<unsigned>(nvml::kGetTemperature, nvml::kSensorGpu)
                       .Map([](unsigned celsius) { return static_cast<int>(celsius); });
                 }));

  const auto reasons = gpu.Get<uint64_t>(nvml::kGetClockEvents).OrElse([&] {
    return gpu.Get<uint64_t>(nvml::kGetThrottling);
  });
  v1::Device& device = gpu.device();
  if (!Feeds(device, {&field::kThrottled}, reasons)) return;
  if ((*reasons & nvml::kHwSlowdown) != 0) device.add_throttle_reasons("hw_slowdown");
  if ((*reasons & nvml::kSwThermal) != 0) device.add_throttle_reasons("sw_thermal");
  if ((*reasons & nvml::kHwThermal) != 0) device.add_throttle_reasons("hw_thermal");
  if ((*reasons & nvml::kPowerBrake) != 0) device.add_throttle_reasons("power_brake");
  device.set_throttled(!device.throttle_reasons().empty());
}

void ReadMigSlice(const NvmlGpu& slice, unsigned slot) {
  ReadNvmlName(slice);
  ReadNvmlMemory(slice);
  const auto attributes = slice.Get<nvml::Attributes>(nvml::kGetAttributes);
  slice.Record(field::kNumCores, attributes.Map(&nvml::Attributes::multiprocessors).IfPositive());
  std::string profile = MigProfileOf(slice.device().model());
  if (profile.empty() && attributes) {
    profile =
        fmt::format("{}g.{}gb", attributes->gpu_slices, (attributes->memory_mb + 1023) / 1024);
  }
  slice.device().set_partition(profile.empty() ? std::to_string(slot) : profile);
}

}  // namespace

void ReadNvmlIdentity(const NvmlGpu& card) {
  const auto pci = card.Get<nvml::PciInfo>(nvml::kGetPciInfo);
  card.Record(field::kPciBusId, pci.Then(AddressIn));
  card.Record(field::kPciDeviceId, pci.Map(&nvml::PciInfo::ids).IfPositive().Map([](uint32_t ids) {
    return fmt::format("{:#06x}", ids >> 16U);
  }));
  ReadNvmlName(card);
  card.Record(field::kMigMode,
              card.GetEach(nvml::kGetMigMode).Map([](const auto& modes) { return modes[0] != 0; }));
  card.Record(field::kSerial, card.Text(nvml::kGetSerial).If([](const std::string& text) {
    return text != "N/A";
  }));
  card.Record(field::kDeviceMinor,
              card.Get<unsigned>(nvml::kGetMinor).If([](unsigned minor) { return minor != ~0U; }));
  card.Record(field::kComputeMode, card.Get<int>(nvml::kGetComputeMode).Then(ComputeModeOf));
  const auto action = card.FieldValue(nvml::kFieldRecoveryAction).Map(RecoveryActionOf);
  // An earlier call may already have answered "reset required".
  if (!card.device().has_recovery_action()) card.Record(field::kRecoveryAction, action);
}

Answer<std::vector<Sighting>> ReadMigSlices(const DriverLibrary& library, const NvmlGpu& card) {
  const auto slots = card.Get<unsigned>(nvml::kGetMigSlots);
  if (slots.failed()) return slots.gap();
  std::vector<Sighting> slices;
  for (unsigned slot = 0; slot < std::min(slots.ValueOr(0), kMostMigSlots); ++slot) {
    const auto handle = card.Get<nvml::Device>(nvml::kGetMigHandle, slot);
    if (handle.failed()) return handle.gap();
    if (handle) ReadMigSlice(NvmlGpu(library, *handle, slices.emplace_back()), slot);
  }
  return slices;
}

void ReadNvmlFigures(const NvmlGpu& card, Needs needs) {
  const auto positive = [&](const Field& field, auto getter, auto... arguments) {
    card.Record(field, card.Get<unsigned>(getter, arguments...).IfPositive());
  };
  if (needs.Has(v1::TOPIC_COMPUTE)) {
    RecordCapability(card.device(), card.GetEach(nvml::kGetCapability));
    positive(field::kFrequency, nvml::kGetMaxClock, nvml::kClockSm);
  }
  if (needs.Has(v1::TOPIC_MEMORY)) {
    ReadNvmlMemory(card);
    positive(field::kMemoryFrequency, nvml::kGetMaxClock, nvml::kClockMemory);
    positive(field::kMemoryBusWidth, nvml::kGetBusWidth);
  }
  if (needs.Has(v1::TOPIC_LOCATION)) {
    positive(field::kPcieWidth, nvml::kGetPcieWidth);
    positive(field::kPcieMaxWidth, nvml::kGetMaxPcieWidth);
    positive(field::kPcieGeneration, nvml::kGetPcieGeneration);
    positive(field::kPcieMaxGeneration, nvml::kGetMaxPcieGeneration);
  }
  if (needs.Has(v1::TOPIC_SOFTWARE)) {
    card.Record(field::kVbiosVersion, card.Text(nvml::kGetVbios));
    card.Record(field::kPersistenceMode, card.Get<int>(nvml::kGetPersistence).Map(IsOn));
  }
  if (needs.Has(v1::TOPIC_LOAD)) ReadNvmlLoad(card);
}

}  // namespace lsxpu
