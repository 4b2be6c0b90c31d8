#include "analysis/health.h"

#include <fmt/format.h>

#include "analysis/finding.h"
#include "model/enum_names.h"
#include "model/strings.h"

namespace lsxpu {
namespace {

constexpr const char* kResetAdvice = "Reset the GPU or reboot once its work has stopped.";
constexpr const char* kReplaceAdvice = "Take the card out of service and have it replaced.";

// A reading that the card does not have is no fault. One that the driver failed to give is open.
v1::Finding WithoutReading(const std::string& id, const v1::Device& card,
                           const std::string& field) {
  for (const std::string& entry : card.unreadable()) {
    if (entry.starts_with(field + ":")) return MakeFinding(id, v1::SEVERITY_UNKNOWN, entry);
  }
  return MakeFinding(id, v1::SEVERITY_SKIPPED, "the card gives no such reading");
}

v1::Finding JudgeErrorCounts(const std::string& id, const v1::Device& card) {
  if (!card.has_ecc_uncorrected()) return WithoutReading(id, card, "ecc_uncorrected");
  if (card.ecc_uncorrected() > 0) {
    return MakeFinding(
        id, v1::SEVERITY_FAILURE,
        Counted(card.ecc_uncorrected(), "uncorrected error") + " since the driver was loaded",
        "Stop the work on this GPU and reset it. If errors return, have it replaced.");
  }
  if (card.ecc_uncorrected_lifetime() > 0) {
    return MakeFinding(id, v1::SEVERITY_INFO,
                       Counted(card.ecc_uncorrected_lifetime(), "uncorrected error") +
                           " in the card's life, and none since the driver was loaded");
  }
  return MakeFinding(id, v1::SEVERITY_OK, "no uncorrected error");
}

v1::Finding JudgeRows(const v1::Device& card) {
  const std::string id = "row_remap";
  if (!card.has_row_remap_failed()) return WithoutReading(id, card, "remapped_rows");
  if (card.row_remap_failed()) {
    return MakeFinding(id, v1::SEVERITY_FAILURE, "a bad memory row could not be replaced",
                       kReplaceAdvice);
  }
  if (card.row_remap_pending()) {
    return MakeFinding(id, v1::SEVERITY_WARNING, "a bad memory row waits to be replaced",
                       kResetAdvice);
  }
  return MakeFinding(id, v1::SEVERITY_OK, Counted(card.remapped_rows(), "row") + " replaced");
}

v1::Finding JudgePages(const v1::Device& card) {
  const std::string id = "page_retirement";
  if (card.page_retirement_failed()) {
    return MakeFinding(id, v1::SEVERITY_FAILURE, "a bad memory page could not be retired",
                       kReplaceAdvice);
  }
  if (!card.has_page_retirement_pending())
    return WithoutReading(id, card, "page_retirement_pending");
  if (card.page_retirement_pending()) {
    return MakeFinding(id, v1::SEVERITY_WARNING, "a bad memory page waits to be retired",
                       kResetAdvice);
  }
  return MakeFinding(id, v1::SEVERITY_OK, "no page waits to be retired");
}

v1::Finding JudgeRecovery(const v1::Device& card) {
  const std::string id = "recovery_action";
  if (!card.has_recovery_action()) return WithoutReading(id, card, id);
  if (card.recovery_action() == v1::RECOVERY_ACTION_NONE) {
    return MakeFinding(id, v1::SEVERITY_OK, "the driver asks for no recovery");
  }
  return MakeFinding(id, v1::SEVERITY_FAILURE,
                     "the driver's recovery action is " + NameOf(card.recovery_action()),
                     kResetAdvice);
}

v1::Finding JudgeFabric(const v1::Device& card) {
  const std::string id = "fabric";
  if (!card.has_fabric_state()) return WithoutReading(id, card, "fabric_state");
  const std::string message = "the fabric state is " + NameOf(card.fabric_state());
  if (card.fabric_state() == v1::FABRIC_STATE_COMPLETED)
    return MakeFinding(id, v1::SEVERITY_OK, message);
  // A fabric that is not up stops a GPU only where cuInit says so, and then the state is a failure.
  const bool failed = card.fabric_state() == v1::FABRIC_STATE_FAILED;
  return MakeFinding(id, failed ? v1::SEVERITY_FAILURE : v1::SEVERITY_WARNING, message,
                     "Check that nvidia-fabricmanager runs, and read its log.");
}

v1::Finding JudgeThrottling(const v1::Device& card) {
  const std::string id = "throttling";
  if (!card.has_throttled()) return WithoutReading(id, card, "throttled");
  if (!card.throttled()) return MakeFinding(id, v1::SEVERITY_OK, "nothing holds the clocks down");
  const std::vector<std::string> reasons(card.throttle_reasons().begin(),
                                         card.throttle_reasons().end());
  return MakeFinding(id, v1::SEVERITY_WARNING, "the clocks are held down by " + Join(reasons, ", "),
                     "Check the card's cooling and power supply.");
}

v1::Finding JudgePcie(const v1::Device& card) {
  const std::string id = "pcie_link";
  const std::string remedy = "Reseat the card, and check its riser and the slot's settings.";
  if (card.integrated() || !card.has_pcie_width() || !card.has_pcie_max_width()) {
    return WithoutReading(id, card, "pcie_width");
  }
  const bool busy = card.utilization() > 0;
  if (card.pcie_width() < card.pcie_max_width()) {
    return MakeFinding(
        id, v1::SEVERITY_WARNING,
        fmt::format("the link is x{}, where card and slot allow x{}{}", card.pcie_width(),
                    card.pcie_max_width(), busy ? "" : "; some cards narrow it while idle"),
        busy ? remedy : "Look again under load. If it stays narrow, reseat the card.");
  }
  if (busy && card.has_pcie_generation() && card.pcie_generation() < card.pcie_max_generation()) {
    return MakeFinding(id, v1::SEVERITY_WARNING,
                       fmt::format("under load the link is Gen{}, where card and slot allow Gen{}",
                                   card.pcie_generation(), card.pcie_max_generation()),
                       remedy);
  }
  return MakeFinding(id, v1::SEVERITY_OK, fmt::format("the link is x{}", card.pcie_width()));
}

}  // namespace

std::vector<v1::Finding> JudgeHealth(const v1::Device& card) {
  if (card.type() == v1::DEVICE_TYPE_ROCM) {
    return {JudgeErrorCounts("ras", card), JudgePages(card), JudgePcie(card)};
  }
  if (card.type() != v1::DEVICE_TYPE_CUDA) return {};
  std::vector findings = {
      JudgeErrorCounts("ecc", card), JudgeRows(card), JudgePages(card), JudgeFabric(card),
      JudgeThrottling(card),         JudgePcie(card)};
  // Otherwise the state has said it.
  if (card.state_cause() != v1::CAUSE_RECOVERY_REQUIRED) findings.push_back(JudgeRecovery(card));
  if (card.inforom_corrupted()) {
    findings.push_back(MakeFinding("inforom", v1::SEVERITY_WARNING,
                                   "the infoROM is corrupted, so error counts may be missing",
                                   "Ask the card's vendor to reflash it."));
  }
  return findings;
}

}  // namespace lsxpu
