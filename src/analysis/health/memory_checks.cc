#include "analysis/health/health_check.h"
#include "model/strings.h"

namespace lsxpu {
namespace {

constexpr const char* kResetOrReplace =
    "Stop the work on this GPU and reset it ({reset}). If errors return, have it replaced.";
constexpr const char* kPlanReplacement = "Plan to have the card replaced.";

// DCGM's limits.
constexpr uint32_t kMostRows = 512;
constexpr uint32_t kMostPages = 63;
constexpr uint32_t kMostDoubleBitPages = 15;

std::optional<Opinion> JudgeErrorCounts(const Patient& patient) {
  const v1::Device& card = patient.card;
  if (const uint64_t errors = card.ecc_uncorrected() + card.ecc_uncorrected_at_least();
      errors > 0) {
    return {{v1::SEVERITY_FAILURE,
             (card.has_ecc_uncorrected() ? "" : "at least ") +
                 Counted(errors, "uncorrected error") + " since the driver was loaded",
             kResetOrReplace}};
  }
  if (card.ecc_deferred() > 0) {
    return {{v1::SEVERITY_WARNING,
             Counted(card.ecc_deferred(), "deferred error") +
                 ": the data is poisoned, and fails whoever reads it",
             kResetRemedy}};
  }
  // The counts restart whenever the last client leaves, so perhaps with this very run.
  const bool forgetful =
      card.has_persistence_mode() && !card.persistence_mode() && card.num_processes() == 0;
  const std::string keep_counts =
      "Turn persistence mode on (nvidia-smi -pm 1 -i {card}), so that the counts last.";
  if (card.ecc_uncorrected_lifetime() > 0) {
    const std::string past =
        Counted(card.ecc_uncorrected_lifetime(), "uncorrected error") + " in the card's life";
    if (forgetful)
      return {{v1::SEVERITY_WARNING, past + ", and without persistence mode no telling how recent",
               keep_counts}};
    return {{v1::SEVERITY_INFO,
             past + (card.has_ecc_uncorrected() ? ", and none since the driver was loaded" : "")}};
  }
  if (card.has_ecc_pending() && card.ecc_pending() != card.ecc_enabled()) {
    return {{v1::SEVERITY_INFO, card.ecc_pending() ? "ECC will be on after the next reset"
                                                   : "ECC will be off after the next reset"}};
  }
  if (forgetful && card.has_ecc_uncorrected())
    return {{v1::SEVERITY_INFO,
             "no uncorrected error, but without persistence mode the count has just restarted",
             keep_counts}};
  return {{v1::SEVERITY_OK, "no uncorrected error"}};
}

std::optional<Opinion> JudgeSram(const Patient& patient) {
  const v1::Device& card = patient.card;
  if (card.unrepairable_memory())
    return {
        {v1::SEVERITY_FAILURE, "the memory has a fault that cannot be repaired", kReplaceRemedy}};
  if (card.sram_threshold_exceeded())
    return {{v1::SEVERITY_FAILURE, "on-chip memory has had more errors than its maker allows",
             kReplaceRemedy}};
  if (card.sram_uncorrected() > 0)
    return {{v1::SEVERITY_FAILURE,
             Counted(card.sram_uncorrected(), "uncorrected error") + " in on-chip memory",
             kResetOrReplace}};
  if (card.channel_repair_pending())
    return {{v1::SEVERITY_WARNING, "a memory channel waits to be replaced", kResetRemedy}};
  if (card.tpc_repair_pending())
    return {{v1::SEVERITY_WARNING, "a cluster of SMs waits to be replaced", kResetRemedy}};
  if (card.sram_uncorrected_lifetime() > 0)
    return {{v1::SEVERITY_INFO, Counted(card.sram_uncorrected_lifetime(), "uncorrected error") +
                                    " in on-chip memory in the card's life"}};
  return {{v1::SEVERITY_OK, "no uncorrected error in on-chip memory"}};
}

std::optional<Opinion> JudgeRows(const Patient& patient) {
  const v1::Device& card = patient.card;
  if (card.row_remap_failed())
    return {{v1::SEVERITY_FAILURE, "a bad memory row could not be replaced", kReplaceRemedy}};
  if (card.row_remap_pending())
    return {{v1::SEVERITY_WARNING, "a bad memory row waits to be replaced", kResetRemedy}};
  if (card.remapped_rows_uncorrectable() >= kMostRows)
    return {{v1::SEVERITY_WARNING,
             Counted(card.remapped_rows_uncorrectable(), "row") +
                 " were replaced after uncorrectable errors",
             kPlanReplacement}};
  return {{v1::SEVERITY_OK, Counted(card.remapped_rows(), "row") + " replaced"}};
}

std::optional<Opinion> JudgePages(const Patient& patient) {
  const v1::Device& card = patient.card;
  if (card.page_retirement_failed())
    return {{v1::SEVERITY_FAILURE, "a bad memory page could not be retired", kReplaceRemedy}};
  // Only a card that tells the two causes apart has so small a table.
  if (card.has_retired_pages_uncorrectable() && card.retired_pages() >= kMostPages)
    return {{v1::SEVERITY_FAILURE,
             Counted(card.retired_pages(), "page") + " are retired, and no more can be",
             kReplaceRemedy}};
  if (card.retired_pages_uncorrectable() > kMostDoubleBitPages)
    return {{v1::SEVERITY_WARNING,
             Counted(card.retired_pages_uncorrectable(), "page") +
                 " were retired after double-bit errors",
             kPlanReplacement}};
  if (card.page_retirement_pending())
    return {{v1::SEVERITY_WARNING, "a bad memory page waits to be retired", kResetRemedy}};
  return {{v1::SEVERITY_OK, "no page waits to be retired"}};
}

std::optional<Opinion> JudgeMemoryHealth(const Patient& patient) {
  const v1::Device& card = patient.card;
  const std::string message = "the memory's health is " + NameOf(card.memory_health());
  if (card.memory_health() >= v1::MEMORY_HEALTH_CRITICAL)
    return {{v1::SEVERITY_FAILURE, message, kReplaceRemedy}};
  if (card.repair_pending())
    return {{v1::SEVERITY_WARNING, "a repair waits for a reset", kResetRemedy}};
  if (card.memory_health() == v1::MEMORY_HEALTH_DEGRADED)
    return {{v1::SEVERITY_WARNING, message, kResetRemedy}};
  return {{v1::SEVERITY_OK, message}};
}

}  // namespace

HealthChecks MemoryChecks() {
  // AMD counts the errors of all blocks, and not only the memory's.
  constexpr Kinds kWithRas = {v1::KIND_ROCM};
  return {
      {"ecc",
       {&field::kEccUncorrected, &field::kEccUncorrectedLifetime, &field::kEccPending,
        &field::kEccEnabled, &field::kPersistenceMode},
       JudgeErrorCounts,
       kCardKinds - kWithRas},
      {"ras",
       {&field::kEccUncorrected, &field::kEccUncorrectedAtLeast, &field::kEccDeferred},
       JudgeErrorCounts,
       kWithRas},
      {"sram",
       {&field::kSramUncorrected, &field::kSramUncorrectedLifetime, &field::kSramThresholdExceeded,
        &field::kChannelRepairPending, &field::kTpcRepairPending, &field::kUnrepairableMemory},
       JudgeSram},
      {"memory_health", {&field::kMemoryHealth, &field::kRepairPending}, JudgeMemoryHealth},
      {"row_remap",
       {&field::kRowRemapFailed, &field::kRowRemapPending, &field::kRemappedRows,
        &field::kRemappedRowsUncorrectable},
       JudgeRows},
      {"page_retirement",
       {&field::kPageRetirementPending, &field::kPageRetirementFailed, &field::kRetiredPages,
        &field::kRetiredPagesUncorrectable},
       JudgePages},
  };
}

}  // namespace lsxpu
