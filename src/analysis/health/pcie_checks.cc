#include <fmt/format.h>

#include <algorithm>

#include "analysis/health/health_check.h"
#include "model/strings.h"

namespace lsxpu {
namespace {

constexpr const char* kReseatRemedy =
    "Reseat the card, and check its riser and the slot's settings.";

// Where the slot is out of sight, only a better link of a like card shows that more is to be had.
bool MayBeAllThatSlotAllows(const Facts& card, const TypedField<v1::Device, uint32_t>& figure) {
  return (IsInGuest(card) || card[field::kPcieSlotHidden] == true) &&
         std::ranges::none_of(card.LikeCards(), [&](const Facts& other) {
           return IsBelow(card[figure], other[figure]);
         });
}

std::optional<Opinion> JudgeLanes(const Facts& card, bool busy) {
  const auto width = card[field::kPcieWidth];
  const auto most = card[field::kPcieMaxWidth];
  if (!IsBelow(width, most)) return std::nullopt;
  if (MayBeAllThatSlotAllows(card, field::kPcieWidth))
    return {{v1::SEVERITY_INFO,
             fmt::format("the link is x{} of x{}; what the slot allows cannot be seen from here",
                         *width, *most)}};
  return {{v1::SEVERITY_WARNING,
           fmt::format("the link is x{}, where card and slot allow x{}{}", *width, *most,
                       busy ? "" : "; some cards narrow it while idle"),
           busy ? kReseatRemedy : "Look again under load. If it stays narrow, reseat the card."}};
}

std::optional<Opinion> JudgeGeneration(const Facts& card, bool busy, bool port) {
  const auto generation = card[field::kPcieGeneration];
  const auto most = card[field::kPcieMaxGeneration];
  if (!IsBelow(generation, most)) return std::nullopt;
  const std::string link = fmt::format("the link is Gen{}", *generation);
  if (!busy) {
    if (card[field::kUtilization] || card[field::kMigMode] != true) return std::nullopt;
    return {{v1::SEVERITY_INFO,
             fmt::format("{} of Gen{}, and MIG hides whether the card is idle", link, *most)}};
  }
  // No slot for a card of today stops at the first two generations.
  constexpr uint32_t kOldestSlot = 3;
  if (generation >= kOldestSlot && MayBeAllThatSlotAllows(card, field::kPcieGeneration))
    return {
        {v1::SEVERITY_INFO,
         fmt::format("{} of Gen{}; what the slot allows cannot be seen from here", link, *most)}};
  return {
      {v1::SEVERITY_WARNING,
       fmt::format("{}{}, where card and slot allow Gen{}", port ? "" : "under load ", link, *most),
       kReseatRemedy}};
}

std::optional<Opinion> JudgePcie(const Facts& card) {
  // Below this, as when it only draws a desktop, a card keeps its link slow to save power.
  constexpr uint32_t kBusyPercent = 50;
  const auto width = card[field::kPcieWidth];
  if (!width || !card[field::kPcieMaxWidth] || card[field::kIntegrated] == true)
    return std::nullopt;
  const bool port = card[field::kKind] == v1::KIND_RDMA;
  const bool busy = port || card[field::kUtilization] >= kBusyPercent;
  const auto lanes = JudgeLanes(card, busy);
  const auto generation = JudgeGeneration(card, busy, port);
  if (generation && (!lanes || lanes->severity < generation->severity)) return generation;
  if (lanes) return lanes;
  if (const auto replays = card[field::kPcieReplays]; replays > 0U)
    return {{v1::SEVERITY_INFO, Counted(*replays, "PCIe replay") +
                                    " so far; only a count that keeps growing is a fault"}};
  return {{v1::SEVERITY_OK, fmt::format("the link is x{}", *width)}};
}

}  // namespace

HealthChecks PcieChecks() {
  return {{"pcie_link",
           {&field::kPcieWidth, &field::kPcieMaxWidth, &field::kPcieGeneration,
            &field::kPcieMaxGeneration, &field::kUtilization, &field::kPcieReplays,
            &field::kVirtualization},
           JudgePcie,
           {&field::kKind, &field::kIntegrated, &field::kMigMode, &field::kPcieSlotHidden}}};
}

}  // namespace lsxpu
