#include "probe/nvidia/nvml_load.h"

#include "model/fields.h"

namespace lsxpu {
namespace {

void ReadNvmlHeat(const NvmlGpu& card) {
  card.Record(field::kTemperature,
              card.Get<nvml::Temperature>(nvml::kGetTemperatureV)
                  .Map(&nvml::Temperature::celsius)
                  .OrElse([&] {
                    return card.Get<unsigned>(nvml::kGetTemperature, nvml::kSensorGpu)
                        .Map([](unsigned celsius) { return static_cast<int>(celsius); });
                  }));
  const auto threshold = [&](const Field& field, int which) {
    card.Record(field, card.Get<unsigned>(nvml::kGetThreshold, which).IfPositive());
  };
  threshold(field::kSlowdownTemperature, nvml::kSlowdownThreshold);
  threshold(field::kShutdownTemperature, nvml::kShutdownThreshold);
  threshold(field::kMaxOperatingTemperature, nvml::kOperatingThreshold);
  threshold(field::kMaxMemoryTemperature, nvml::kMemoryThreshold);
  card.Record(field::kMemoryTemperature,
              card.FieldValue(nvml::kFieldMemoryTemperature).IfPositive());
  if (card.device().has_slowdown_temperature()) return;
  // Some drivers give 0 for a margin that they do not have.
  card.Record(
      field::kTemperatureMargin,
      card.Get<nvml::Margin>(nvml::kGetMargin).Map(&nvml::Margin::degrees).If([](int degrees) {
        return degrees != 0;
      }));
  const auto margins =
      card.FieldValues({{.id = nvml::kFieldSlowdownMargin}, {.id = nvml::kFieldShutdownMargin}});
  card.Record(field::kSlowdownMargin, margins[0]);
  card.Record(field::kShutdownMargin, margins[1]);
}

void ReadNvmlThrottling(const NvmlGpu& card) {
  const auto reasons = card.Get<uint64_t>(nvml::kGetClockEvents).OrElse([&] {
    return card.Get<uint64_t>(nvml::kGetThrottling);
  });
  v1::Device& device = card.device();
  if (!Feeds(device, {&field::kThrottled}, reasons)) return;
  if ((*reasons & nvml::kHwSlowdown) != 0) device.add_throttle_reasons("hw_slowdown");
  if ((*reasons & nvml::kSwThermal) != 0) device.add_throttle_reasons("sw_thermal");
  if ((*reasons & nvml::kHwThermal) != 0) device.add_throttle_reasons("hw_thermal");
  if ((*reasons & nvml::kPowerBrake) != 0) device.add_throttle_reasons("power_brake");
  device.set_throttled(!device.throttle_reasons().empty());
}

}  // namespace

void ReadNvmlLoad(const NvmlGpu& card) {
  const auto watts = [](unsigned milliwatts) { return milliwatts / 1e3; };
  card.Record(field::kUtilization,
              card.HiddenByMig(
                  card.Get<nvml::Utilization>(nvml::kGetUtilization).Map(&nvml::Utilization::gpu)));
  card.Record(field::kPower, card.Get<unsigned>(nvml::kGetPower).Map(watts));
  card.Record(field::kPowerLimit, card.Get<unsigned>(nvml::kGetPowerLimit).IfPositive().Map(watts));
  ReadNvmlHeat(card);
  ReadNvmlThrottling(card);
}

}  // namespace lsxpu
