#include "probe/nvidia/nvml_load.h"

#include "model/fields.h"

namespace lsxpu {
namespace {

void ReadNvmlTemperature(const NvmlGpu& card) {
  card.Record(field::kTemperature,
              card.Get<nvml::Temperature>(nvml::kGetTemperatureV)
                  .Map(&nvml::Temperature::celsius)
                  .OrElse([&] {
                    return card.Get<unsigned>(nvml::kGetTemperature, nvml::kSensorGpu)
                        .Map([](unsigned celsius) { return static_cast<int>(celsius); });
                  }));
}

void ReadNvmlHeatLimits(const NvmlGpu& card) {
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

ValueOrGap<uint64_t> ReadClockEvents(const NvmlGpu& card) {
  return card.Get<uint64_t>(nvml::kGetClockEvents).OrElse([&] {
    return card.Get<uint64_t>(nvml::kGetThrottling);
  });
}

void ReadNvmlThrottling(const NvmlGpu& card) {
  const auto reasons = ReadClockEvents(card);
  v1::Device& device = card.device();
  if (!Feeds(device, {&field::kThrottled}, reasons)) return;
  if ((*reasons & nvml::kHwSlowdown) != 0) device.add_throttle_reasons("hw_slowdown");
  if ((*reasons & nvml::kSwThermal) != 0) device.add_throttle_reasons("sw_thermal");
  if ((*reasons & nvml::kHwThermal) != 0) device.add_throttle_reasons("hw_thermal");
  if ((*reasons & nvml::kPowerBrake) != 0) device.add_throttle_reasons("power_brake");
  device.set_throttled(!device.throttle_reasons().empty());
}

double Thousandths(uint64_t count) { return static_cast<double>(count) / 1e3; }

ValueOrGap<nvml::Utilization> ReadUtilization(const NvmlGpu& card) {
  return card.HiddenByMig(card.Get<nvml::Utilization>(nvml::kGetUtilization));
}

// For a reading of one field.
template <typename Read>
Gauge GaugeOf(const Field& field, Read read) {
  return {{&field}, [&field, read](const NvmlGpu& card) { card.Record(field, read(card)); }};
}

}  // namespace

void ReadNvmlMemory(const NvmlGpu& gpu) {
  const auto first_version = [](const nvml::MemoryV2& memory) {
    return nvml::Memory{memory.total, memory.free, memory.used};
  };
  const auto newer = gpu.Get<nvml::MemoryV2>(nvml::kGetMemoryV2);
  const auto memory = newer.Map(first_version)
                          .OrElse([&] { return gpu.Get<nvml::Memory>(nvml::kGetMemory); })
                          .If([](const nvml::Memory& given) { return given.total > 0; });
  if (!Feeds(gpu.device(),
             {&field::kMemorySize, &field::kMemoryFree, &field::kMemoryUsed, &field::kMemorySource},
             memory))
    return;
  gpu.device().set_memory_size(memory->total);
  gpu.device().set_memory_free(memory->free);
  // A driver that has both calls counts its own reserve as used in the older one.
  gpu.Record(field::kMemoryUsed, newer.failed() ? newer.gap() : memory.Map(&nvml::Memory::used));
  gpu.device().set_memory_source(v1::MEMORY_SOURCE_NVML);
}

const std::vector<Gauge>& NvmlGauges() {
  using Card = const NvmlGpu&;
  static const std::vector<Gauge> kGauges = {
      {{&field::kMemoryUsed, &field::kMemoryFree}, ReadNvmlMemory},
      GaugeOf(field::kUtilization,
              [](Card card) { return ReadUtilization(card).Map(&nvml::Utilization::gpu); }),
      GaugeOf(field::kPower,
              [](Card card) { return card.Get<unsigned>(nvml::kGetPower).Map(Thousandths); }),
      GaugeOf(field::kPowerLimit,
              [](Card card) {
                return card.Get<unsigned>(nvml::kGetPowerLimit).IfPositive().Map(Thousandths);
              }),
      {{&field::kTemperature}, ReadNvmlTemperature},
      {{&field::kThrottled, &field::kThrottleReasons}, ReadNvmlThrottling},
      GaugeOf(field::kClock,
              [](Card card) { return card.Get<unsigned>(nvml::kGetClock, nvml::kClockSm); }),
      GaugeOf(field::kMemoryClock,
              [](Card card) { return card.Get<unsigned>(nvml::kGetClock, nvml::kClockMemory); }),
      GaugeOf(field::kPerformanceState,
              [](Card card) {
                return card.Get<int>(nvml::kGetPerformanceState).If([](int state) {
                  return state >= 0 && state < nvml::kUnknownPerformanceState;
                });
              }),
      GaugeOf(field::kMemoryUtilization,
              [](Card card) { return ReadUtilization(card).Map(&nvml::Utilization::memory); }),
      GaugeOf(field::kEnergy,
              [](Card card) { return card.Get<uint64_t>(nvml::kGetEnergy).Map(Thousandths); }),
      GaugeOf(field::kFanSpeed, [](Card card) { return card.Get<unsigned>(nvml::kGetFanSpeed); }),
      GaugeOf(field::kPowerCapped,
              [](Card card) {
                return ReadClockEvents(card).Map(
                    [](uint64_t reasons) { return (reasons & nvml::kPowerCap) != 0; });
              }),
  };
  return kGauges;
}

void ReadNvmlLoad(const NvmlGpu& card, Topics topics) {
  for (const Gauge& gauge : NvmlGauges()) {
    // The memory is read with the card's other figures.
    const v1::Topic topic = gauge.fields.front()->topic;
    if (topic != v1::TOPIC_MEMORY && topics.Has(topic)) gauge.read(card);
  }
  if (topics.Has(v1::TOPIC_LOAD)) ReadNvmlHeatLimits(card);
}

}  // namespace lsxpu
