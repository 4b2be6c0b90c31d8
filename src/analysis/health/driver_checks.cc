#include "analysis/health/health_check.h"
#include "analysis/health/remedies.h"

namespace lsxpu {
namespace {

std::optional<Opinion> JudgeRecovery(const Patient& patient) {
  const v1::Device& card = patient.card;
  // The state has said it.
  if (card.state_cause() == v1::CAUSE_RECOVERY_REQUIRED) return std::nullopt;
  if (card.recovery_action() == v1::RECOVERY_ACTION_NONE)
    return {{v1::SEVERITY_OK, "the driver asks for no recovery"}};
  const bool mild = card.recovery_action() == v1::RECOVERY_ACTION_DRAIN_P2P;
  return {{mild ? v1::SEVERITY_WARNING : v1::SEVERITY_FAILURE,
           "the driver's recovery action is " + NameOf(card.recovery_action()),
           std::string(RecoveryRemedy(card.recovery_action()))}};
}

std::optional<Opinion> JudgeLicence(const Patient& patient) {
  if (patient.card.licensed()) return {{v1::SEVERITY_OK, "the virtual GPU is licensed"}};
  return {{v1::SEVERITY_FAILURE,
           "the virtual GPU has no licence, so it drops to idle speed 20 minutes after boot",
           "Check the client token, and that nvidia-gridd reaches the licence server."}};
}

std::optional<Opinion> JudgeInforom(const Patient& patient) {
  if (!patient.card.inforom_corrupted()) return {{v1::SEVERITY_OK, "the infoROM is sound"}};
  return {{v1::SEVERITY_WARNING, "the infoROM is corrupted, so error counts may be missing",
           "Ask the card's vendor to reflash it."}};
}

}  // namespace

HealthChecks DriverChecks() {
  return {
      {"recovery_action", {&field::kRecoveryAction}, JudgeRecovery},
      {.id = "license",
       .fields = {&field::kLicensed},
       .judge = JudgeLicence,
       .shows_health = false},
      {.id = "inforom",
       .fields = {&field::kInforomCorrupted},
       .judge = JudgeInforom,
       .shows_health = false},
  };
}

}  // namespace lsxpu
