#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "analysis/health/health_check.h"
#include "model/reading.h"
#include "model/strings.h"

namespace lsxpu {
namespace {

std::optional<Opinion> JudgePcie(const Patient& patient) {
  // Below this, as when it only draws a desktop, a card keeps its link slow to save power.
  constexpr uint32_t kBusyPercent = 50;
  const v1::Device& card = patient.card;
  const std::string remedy = "Reseat the card, and check its riser and the slot's settings.";
  if (card.integrated() || !card.has_pcie_width() || !card.has_pcie_max_width())
    return std::nullopt;
  const bool busy = card.utilization() >= kBusyPercent || IsPort(card);
  const bool guest = card.virtualization() == v1::VIRTUALIZATION_PASSTHROUGH ||
                     card.virtualization() == v1::VIRTUALIZATION_VGPU;
  const auto wider = [&](const v1::Device* other) {
    return other->pcie_width() > card.pcie_width();
  };
  if (card.pcie_width() < card.pcie_max_width() && guest &&
      std::ranges::none_of(patient.like_cards, wider)) {
    return {{v1::SEVERITY_INFO,
             fmt::format("the link is x{} of x{}; a guest cannot see what the slot allows",
                         card.pcie_width(), card.pcie_max_width())}};
  }
  if (card.pcie_width() < card.pcie_max_width()) {
    return {{v1::SEVERITY_WARNING,
             fmt::format("the link is x{}, where card and slot allow x{}{}", card.pcie_width(),
                         card.pcie_max_width(), busy ? "" : "; some cards narrow it while idle"),
             busy ? remedy : "Look again under load. If it stays narrow, reseat the card."}};
  }
  if (busy && card.has_pcie_generation() && card.pcie_generation() < card.pcie_max_generation()) {
    return {{v1::SEVERITY_WARNING,
             fmt::format("{}the link is Gen{}, where card and slot allow Gen{}",
                         IsPort(card) ? "" : "under load ", card.pcie_generation(),
                         card.pcie_max_generation()),
             remedy}};
  }
  if (card.pcie_replays() > 0)
    return {{v1::SEVERITY_INFO, Counted(card.pcie_replays(), "PCIe replay") +
                                    " so far; only a count that keeps growing is a fault"}};
  const bool blind = card.mig_mode() && !card.has_utilization() &&
                     card.pcie_generation() < card.pcie_max_generation();
  if (blind)
    return {{v1::SEVERITY_INFO,
             fmt::format("the link is Gen{} of Gen{}, and MIG hides whether the card is idle",
                         card.pcie_generation(), card.pcie_max_generation())}};
  return {{v1::SEVERITY_OK, fmt::format("the link is x{}", card.pcie_width())}};
}

// Nothing says how many links a board has wired up, so a card is held to its like.
std::optional<Opinion> JudgeNvLinks(const Patient& patient) {
  const v1::Device& card = patient.card;
  if (!card.has_nvlinks() || Read(field::kMigMode, card).failed()) return std::nullopt;
  if (card.mig_mode()) return {{v1::SEVERITY_SKIPPED, "MIG switches the links off"}};
  uint32_t most = 0;
  bool may_have_switch = false;
  std::optional<bool> any_peer_read;
  for (const v1::Device* peer : patient.like_cards) {
    if (peer == &card || !(peer->has_nvlinks() || Read(field::kNvlinks, *peer).failed())) continue;
    any_peer_read = any_peer_read.value_or(false) || peer->has_nvlinks();
    most = std::max(most, peer->nvlinks());
    may_have_switch = may_have_switch || peer->nvswitch_links() > 0;
  }
  if (any_peer_read == false)
    return {{v1::SEVERITY_UNKNOWN, "the links of its like could not be read"}};
  if (most == 0 && card.nvlinks() == 0)
    return {{v1::SEVERITY_SKIPPED,
             "no link is up, here or on a like card, which may be as it was built"}};
  if (card.nvlinks() >= most) return {{v1::SEVERITY_OK, Counted(card.nvlinks(), "link") + " up"}};
  if (card.nvlinks() == 0 && !may_have_switch) {
    const auto ends_unread = [](const v1::Device* peer) {
      return peer->nvlinks() > 0 && Read(field::kNvswitchLinks, *peer).failed();
    };
    if (std::ranges::any_of(patient.like_cards, ends_unread))
      return {{v1::SEVERITY_UNKNOWN,
               "no NVLink is up, and where those of its like lead could not be read"}};
    return {{v1::SEVERITY_INFO, "no NVLink is up, while like cards are bridged to each other"}};
  }
  return {{v1::SEVERITY_FAILURE, fmt::format("{} of {} NVLinks are up", card.nvlinks(), most),
           "Reset the GPU ({reset}) and restart the fabric manager. If links stay down, have the "
           "board or bridge checked."}};
}

std::optional<Opinion> JudgeNvLinkErrors(const Patient& patient) {
  // DCGM's limits.
  constexpr double kMostErrorRate = 1e-12;
  constexpr double kMostSymbolErrorRate = 15e-238;
  const v1::Device& card = patient.card;
  const std::string watch =
      "Look again later. If it grows, reset the GPU ({reset}), and then have its links checked.";
  if (card.nvlink_failed_recoveries() > 0) {
    return {{v1::SEVERITY_FAILURE,
             "a link could not be recovered, " + Counted(card.nvlink_failed_recoveries(), "time"),
             "Reset the GPU ({reset}). If it happens again, have its links checked."}};
  }
  if (card.nvlink_errors() > 0)
    return {
        {v1::SEVERITY_WARNING, Counted(card.nvlink_errors(), "NVLink error") + " so far", watch}};
  if (card.nvlink_error_rate() > kMostErrorRate)
    return {{v1::SEVERITY_WARNING,
             fmt::format("a link's bit error rate is {:g}", card.nvlink_error_rate()), watch}};
  if (card.nvlink_symbol_error_rate() > kMostSymbolErrorRate)
    return {{v1::SEVERITY_WARNING,
             fmt::format("a link's symbol error rate is {:g}", card.nvlink_symbol_error_rate()),
             watch}};
  if (card.nvlink_minor_errors() > 0)
    return {
        {v1::SEVERITY_INFO, Counted(card.nvlink_minor_errors(), "minor NVLink error") + " so far"}};
  return {{v1::SEVERITY_OK, "no NVLink error"}};
}

std::optional<Opinion> JudgeFabric(const Patient& patient) {
  const v1::Device& card = patient.card;
  if (!card.has_fabric_state()) return std::nullopt;
  const std::string remedy = "Check that nvidia-fabricmanager runs, and read its log.";
  if (!card.fabric_faults().empty()) {
    return {{card.fabric_health() == v1::FABRIC_HEALTH_DEGRADED ? v1::SEVERITY_WARNING
                                                                : v1::SEVERITY_FAILURE,
             fmt::format("the fabric is {}: {}", NameOf(card.fabric_health()),
                         fmt::join(card.fabric_faults(), ", ")),
             "Read the logs of the fabric manager and the switches. Once they are mended, reset "
             "the GPU ({reset})."}};
  }
  const auto is_apart = [&](const v1::Device* other) {
    return other->has_fabric_clique() && (other->fabric_clique() != card.fabric_clique() ||
                                          other->fabric_cluster() != card.fabric_cluster());
  };
  if (card.has_fabric_clique() && std::ranges::any_of(patient.like_cards, is_apart)) {
    return {{v1::SEVERITY_WARNING,
             fmt::format("it is in clique {} of the fabric, and another card of this host is not",
                         card.fabric_clique()),
             "Unless the host is meant to be split, correct the NVLink partition."}};
  }
  const std::string message = "the fabric state is " + NameOf(card.fabric_state());
  if (card.fabric_state() == v1::FABRIC_STATE_COMPLETED)
    return {{v1::SEVERITY_OK, message + (card.has_fabric_clique()
                                             ? fmt::format(", in clique {}", card.fabric_clique())
                                             : "")}};
  // A fabric that is not up stops a GPU only where cuInit says so, and then the state is a failure.
  const bool failed = card.fabric_state() == v1::FABRIC_STATE_FAILED;
  return {{failed ? v1::SEVERITY_FAILURE : v1::SEVERITY_WARNING, message, remedy}};
}

// No file gives a port's top rate, so it is held to its like. A few faster ones may be of another
// network.
std::optional<Opinion> JudgePortRate(const Patient& patient) {
  const v1::Device& port = patient.card;
  if (!port.has_rate()) return std::nullopt;
  int lead_of_faster = 0;
  double fastest = port.rate();
  for (const v1::Device* other : patient.like_cards) {
    if (!other->has_rate() || other->link_layer() != port.link_layer() ||
        other->board_id() != port.board_id())
      continue;
    lead_of_faster += other->rate() > port.rate() ? 1 : -1;
    fastest = std::max(fastest, other->rate());
  }
  if (lead_of_faster < 0) return {{v1::SEVERITY_OK, fmt::format("{:g} Gb/s", port.rate())}};
  return {{v1::SEVERITY_WARNING,
           fmt::format("it runs at {:g} Gb/s, and its like at {:g}", port.rate(), fastest),
           "Reseat or replace the cable, and check the port of the switch."}};
}

}  // namespace

HealthChecks LinkChecks() {
  return {
      {"pcie_link",
       {&field::kPcieWidth, &field::kPcieMaxWidth, &field::kPcieGeneration,
        &field::kPcieMaxGeneration, &field::kUtilization, &field::kPcieReplays,
        &field::kVirtualization},
       JudgePcie},
      {"nvlink", {&field::kNvlinks, &field::kMigMode, &field::kPciDeviceId}, JudgeNvLinks},
      {"nvlink_errors",
       {&field::kNvlinkErrors, &field::kNvlinkFailedRecoveries, &field::kNvlinkMinorErrors,
        &field::kNvlinkErrorRate, &field::kNvlinkSymbolErrorRate},
       JudgeNvLinkErrors},
      {"rdma_port", {&field::kRate, &field::kLinkLayer, &field::kBoardId}, JudgePortRate},
      {"fabric",
       {&field::kFabricState, &field::kFabricHealth, &field::kFabricFaults, &field::kFabricClique,
        &field::kFabricCluster},
       JudgeFabric},
  };
}

}  // namespace lsxpu
