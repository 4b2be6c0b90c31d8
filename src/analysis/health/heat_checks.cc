#include "analysis/health/health_check.h"
#include "model/strings.h"

namespace lsxpu {
namespace {

std::optional<Opinion> JudgeThrottling(const Patient& patient) {
  const v1::Device& card = patient.card;
  if (!card.throttled()) return {{v1::SEVERITY_OK, "nothing holds the clocks down"}};
  const List reasons(card.throttle_reasons().begin(), card.throttle_reasons().end());
  return {{v1::SEVERITY_WARNING, "the clocks are held down by " + Join(reasons, ", "),
           "Check the card's cooling and power supply."}};
}

}  // namespace

HealthChecks HeatChecks() {
  using namespace field;
  return {
      {"throttling", {&kThrottled}, JudgeThrottling},
  };
}

}  // namespace lsxpu
