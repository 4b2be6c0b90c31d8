#include <fmt/format.h>

#include "analysis/health/health_check.h"
#include "model/strings.h"

namespace lsxpu {
namespace {

std::optional<Opinion> JudgeTemperature(const Patient& patient) {
  const v1::Device& card = patient.card;
  if (!card.has_temperature()) return std::nullopt;
  const std::string now = fmt::format("it is at {:g} C", card.temperature());
  const std::string remedy = "Check the card's cooling: fans, air flow or coolant.";

  const bool by_margin = !card.has_slowdown_temperature() && card.has_temperature_margin();
  if ((card.has_shutdown_temperature() && card.temperature() >= card.shutdown_temperature()) ||
      (by_margin && card.has_shutdown_margin() &&
       card.temperature_margin() <= card.shutdown_margin())) {
    return {{v1::SEVERITY_FAILURE, now + ", where it shuts down",
             "Stop the work on this GPU. " + remedy}};
  }
  if ((card.has_slowdown_temperature() && card.temperature() >= card.slowdown_temperature()) ||
      (by_margin && card.has_slowdown_margin() &&
       card.temperature_margin() <= card.slowdown_margin())) {
    return {{v1::SEVERITY_WARNING, now + ", where it slows down", remedy}};
  }
  if (card.has_max_memory_temperature() &&
      card.memory_temperature() > card.max_memory_temperature()) {
    return {{v1::SEVERITY_WARNING,
             fmt::format("its memory is at {:g} C, above its limit of {:g} C",
                         card.memory_temperature(), card.max_memory_temperature()),
             remedy}};
  }
  if (!card.has_slowdown_temperature() && !card.has_shutdown_temperature() &&
      !(by_margin && card.has_slowdown_margin()))
    return {{v1::SEVERITY_SKIPPED, now + ", and gives no limit"}};
  return {{v1::SEVERITY_OK, now}};
}

// A draw that cannot be read is often the first sign of a fault on the board.
std::optional<Opinion> JudgePower(const Patient& patient) {
  return {{v1::SEVERITY_OK, fmt::format("it draws {:.0f} W", patient.card.power())}};
}

std::optional<Opinion> JudgeThrottling(const Patient& patient) {
  const v1::Device& card = patient.card;
  if (!card.throttled()) return {{v1::SEVERITY_OK, "nothing holds the clocks down"}};
  const List reasons(card.throttle_reasons().begin(), card.throttle_reasons().end());
  return {{v1::SEVERITY_WARNING,
           "the clocks are held down" + (reasons.empty() ? "" : " by " + Join(reasons, ", ")),
           "Check the card's cooling and power supply."}};
}

}  // namespace

HealthChecks HeatChecks() {
  return {
      {"temperature",
       {&field::kTemperature, &field::kSlowdownTemperature, &field::kShutdownTemperature,
        &field::kMemoryTemperature, &field::kMaxMemoryTemperature, &field::kTemperatureMargin,
        &field::kSlowdownMargin, &field::kShutdownMargin},
       JudgeTemperature},
      {"throttling", {&field::kThrottled, &field::kThrottleReasons}, JudgeThrottling},
      {"power", {&field::kPower}, JudgePower},
  };
}

}  // namespace lsxpu
