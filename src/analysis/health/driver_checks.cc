#include "analysis/health/health_check.h"

namespace lsxpu {
namespace {

std::optional<Opinion> JudgeRecovery(const Patient& patient) {
  const v1::Device& card = patient.card;
  // The state has said it.
  if (card.state_cause() == v1::CAUSE_RECOVERY_REQUIRED) return std::nullopt;
  if (card.recovery_action() == v1::RECOVERY_ACTION_NONE)
    return {{v1::SEVERITY_OK, "the driver asks for no recovery"}};
  return {{v1::SEVERITY_FAILURE,
           "the driver's recovery action is " + NameOf(card.recovery_action()), kResetRemedy}};
}

std::optional<Opinion> JudgeInforom(const Patient& patient) {
  if (!patient.card.inforom_corrupted()) return {{v1::SEVERITY_OK, "the infoROM is sound"}};
  return {{v1::SEVERITY_WARNING, "the infoROM is corrupted, so error counts may be missing",
           "Ask the card's vendor to reflash it."}};
}

}  // namespace

HealthChecks DriverChecks() {
  using namespace field;
  return {
      {"recovery_action", {&kRecoveryAction}, JudgeRecovery},
      {"inforom", {&kInforomCorrupted}, JudgeInforom},
  };
}

}  // namespace lsxpu
