#include "probe/nvidia/nvml_health.h"

namespace lsxpu {
namespace {

void ReadNvmlLoad(const NvmlGpu& gpu) {
  v1::Device& device = gpu.device();
  if (const auto busy = gpu.Get<nvml::Utilization>("utilization", nvml::kGetUtilization)) {
    device.set_utilization(busy->gpu);
  }
  if (const auto mw = gpu.Get<unsigned>("power", nvml::kGetPower)) device.set_power(*mw / 1e3);
  if (const auto mw = gpu.Get<unsigned>("power_limit", nvml::kGetPowerLimit); mw && *mw > 0) {
    device.set_power_limit(*mw / 1e3);
  }
  if (const auto reading = gpu.Get<nvml::Temperature>(nullptr, nvml::kGetTemperatureV)) {
    device.set_temperature(reading->celsius);
  } else if (const auto c =
                 gpu.Get<unsigned>("temperature", nvml::kGetTemperature, nvml::kSensorGpu)) {
    device.set_temperature(*c);
  }

  auto reasons = gpu.Get<uint64_t>(nullptr, nvml::kGetClockEvents);
  if (!reasons) reasons = gpu.Get<uint64_t>("throttled", nvml::kGetThrottling);
  if (!reasons) return;
  if ((*reasons & nvml::kHwSlowdown) != 0) device.add_throttle_reasons("hw_slowdown");
  if ((*reasons & nvml::kSwThermal) != 0) device.add_throttle_reasons("sw_thermal");
  if ((*reasons & nvml::kHwThermal) != 0) device.add_throttle_reasons("hw_thermal");
  if ((*reasons & nvml::kPowerBrake) != 0) device.add_throttle_reasons("power_brake");
  device.set_throttled(!device.throttle_reasons().empty());
}

void ReadNvmlPcie(const NvmlGpu& gpu) {
  const auto copy = [&](const char* field, nvml::Getter<unsigned*> getter, auto setter) {
    const unsigned value = gpu.Get<unsigned>(field, getter).value_or(0);
    if (value > 0) (gpu.device().*setter)(value);
  };
  using D = v1::Device;
  copy("pcie_width", nvml::kGetPcieWidth, &D::set_pcie_width);
  copy("pcie_max_width", nvml::kGetMaxPcieWidth, &D::set_pcie_max_width);
  copy("pcie_generation", nvml::kGetPcieGeneration, &D::set_pcie_generation);
  copy("pcie_max_generation", nvml::kGetMaxPcieGeneration, &D::set_pcie_max_generation);
  if (const auto replays = gpu.Get<unsigned>("pcie_replays", nvml::kGetPcieReplays)) {
    gpu.device().set_pcie_replays(*replays);
  }
}

void ReadNvmlMemoryErrors(const NvmlGpu& gpu) {
  v1::Device& device = gpu.device();
  int enabled = 0;
  if (int next_boot = 0; gpu.Ask("ecc_enabled", nvml::kGetEccMode, &enabled, &next_boot)) {
    device.set_ecc_enabled(enabled != 0);
  }
  const auto copy = [&](const char* field, int type, int span, auto setter) {
    if (const auto n = gpu.Get<uint64_t>(field, nvml::kGetEccErrors, type, span))
      (device.*setter)(*n);
  };
  using D = v1::Device;
  copy("ecc_corrected", nvml::kCorrected, nvml::kSinceLoad, &D::set_ecc_corrected);
  copy("ecc_uncorrected", nvml::kUncorrected, nvml::kSinceLoad, &D::set_ecc_uncorrected);
  copy("ecc_corrected_lifetime", nvml::kCorrected, nvml::kLifetime, &D::set_ecc_corrected_lifetime);
  copy("ecc_uncorrected_lifetime", nvml::kUncorrected, nvml::kLifetime,
       &D::set_ecc_uncorrected_lifetime);

  unsigned corrected = 0;
  unsigned uncorrected = 0;
  unsigned pending = 0;
  unsigned failed = 0;
  if (gpu.Ask("remapped_rows", nvml::kGetRemappedRows, &corrected, &uncorrected, &pending,
              &failed)) {
    device.set_remapped_rows(corrected + uncorrected);
    device.set_row_remap_pending(pending != 0);
    device.set_row_remap_failed(failed != 0);
  }
  if (const auto waiting = gpu.Get<int>("page_retirement_pending", nvml::kGetPagesPending)) {
    device.set_page_retirement_pending(*waiting != 0);
  }
}

v1::RecoveryAction RecoveryActionOf(uint64_t action) {
  switch (action) {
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

void ReadNvmlReadiness(const NvmlGpu& gpu) {
  v1::Device& device = gpu.device();
  const auto action = gpu.FieldValue("recovery_action", nvml::kFieldRecoveryAction);
  // An earlier call may already have answered "reset required".
  if (action && !device.has_recovery_action())
    device.set_recovery_action(RecoveryActionOf(*action));

  const auto fabric = gpu.Get<nvml::FabricInfo>("fabric_state", nvml::kGetFabricInfo);
  if (!fabric) return;
  if (fabric->state == nvml::kFabricNotStarted)
    device.set_fabric_state(v1::FABRIC_STATE_NOT_STARTED);
  if (fabric->state == nvml::kFabricInProgress)
    device.set_fabric_state(v1::FABRIC_STATE_IN_PROGRESS);
  if (fabric->state == nvml::kFabricCompleted) {
    device.set_fabric_state(fabric->status == nvml::kSuccess ? v1::FABRIC_STATE_COMPLETED
                                                             : v1::FABRIC_STATE_FAILED);
  }
}

}  // namespace

void ReadNvmlHealth(const NvmlGpu& gpu) {
  ReadNvmlReadiness(gpu);
  ReadNvmlLoad(gpu);
  ReadNvmlPcie(gpu);
  ReadNvmlMemoryErrors(gpu);
}

}  // namespace lsxpu
