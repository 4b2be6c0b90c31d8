#include <fmt/format.h>

#include "analysis/health/health_check.h"

namespace lsxpu {
namespace {

std::optional<Opinion> JudgePcie(const Patient& patient) {
  // Below this, as when it only draws a desktop, a card keeps its link slow to save power.
  constexpr uint32_t kBusyPercent = 50;
  const v1::Device& card = patient.card;
  const std::string remedy = "Reseat the card, and check its riser and the slot's settings.";
  if (card.integrated() || !card.has_pcie_width() || !card.has_pcie_max_width())
    return std::nullopt;
  const bool busy = card.utilization() >= kBusyPercent;
  if (card.pcie_width() < card.pcie_max_width()) {
    return {{v1::SEVERITY_WARNING,
             fmt::format("the link is x{}, where card and slot allow x{}{}", card.pcie_width(),
                         card.pcie_max_width(), busy ? "" : "; some cards narrow it while idle"),
             busy ? remedy : "Look again under load. If it stays narrow, reseat the card."}};
  }
  if (busy && card.has_pcie_generation() && card.pcie_generation() < card.pcie_max_generation()) {
    return {{v1::SEVERITY_WARNING,
             fmt::format("under load the link is Gen{}, where card and slot allow Gen{}",
                         card.pcie_generation(), card.pcie_max_generation()),
             remedy}};
  }
  return {{v1::SEVERITY_OK, fmt::format("the link is x{}", card.pcie_width())}};
}

std::optional<Opinion> JudgeFabric(const Patient& patient) {
  const v1::Device& card = patient.card;
  const std::string message = "the fabric state is " + NameOf(card.fabric_state());
  if (card.fabric_state() == v1::FABRIC_STATE_COMPLETED) return {{v1::SEVERITY_OK, message}};
  // A fabric that is not up stops a GPU only where cuInit says so, and then the state is a failure.
  const bool failed = card.fabric_state() == v1::FABRIC_STATE_FAILED;
  return {{failed ? v1::SEVERITY_FAILURE : v1::SEVERITY_WARNING, message,
           "Check that nvidia-fabricmanager runs, and read its log."}};
}

}  // namespace

HealthChecks LinkChecks() {
  using namespace field;
  return {
      {"pcie_link",
       {&kPcieWidth, &kPcieMaxWidth, &kPcieGeneration, &kPcieMaxGeneration, &kUtilization},
       JudgePcie},
      {"fabric", {&kFabricState}, JudgeFabric},
  };
}

}  // namespace lsxpu
