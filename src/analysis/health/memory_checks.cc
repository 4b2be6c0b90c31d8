#include "analysis/health/health_check.h"
#include "model/strings.h"

namespace lsxpu {
namespace {

std::optional<Opinion> JudgeErrorCounts(const Patient& patient) {
  const v1::Device& card = patient.card;
  if (card.ecc_uncorrected() > 0) {
    return {
        {v1::SEVERITY_FAILURE,
         Counted(card.ecc_uncorrected(), "uncorrected error") + " since the driver was loaded",
         "Stop the work on this GPU and reset it ({reset}). If errors return, have it replaced."}};
  }
  if (!card.has_ecc_uncorrected()) return std::nullopt;
  if (card.ecc_uncorrected_lifetime() > 0) {
    return {{v1::SEVERITY_INFO, Counted(card.ecc_uncorrected_lifetime(), "uncorrected error") +
                                    " in the card's life, and none since the driver was loaded"}};
  }
  return {{v1::SEVERITY_OK, "no uncorrected error"}};
}

std::optional<Opinion> JudgeRows(const Patient& patient) {
  const v1::Device& card = patient.card;
  if (card.row_remap_failed())
    return {{v1::SEVERITY_FAILURE, "a bad memory row could not be replaced", kReplaceRemedy}};
  if (card.row_remap_pending())
    return {{v1::SEVERITY_WARNING, "a bad memory row waits to be replaced", kResetRemedy}};
  return {{v1::SEVERITY_OK, Counted(card.remapped_rows(), "row") + " replaced"}};
}

std::optional<Opinion> JudgePages(const Patient& patient) {
  const v1::Device& card = patient.card;
  if (card.page_retirement_failed())
    return {{v1::SEVERITY_FAILURE, "a bad memory page could not be retired", kReplaceRemedy}};
  if (card.page_retirement_pending())
    return {{v1::SEVERITY_WARNING, "a bad memory page waits to be retired", kResetRemedy}};
  return {{v1::SEVERITY_OK, "no page waits to be retired"}};
}

}  // namespace

HealthChecks MemoryChecks() {
  using namespace field;
  // AMD counts the errors of all blocks, and not only the memory's.
  constexpr Kinds kWithRas = {v1::KIND_ROCM};
  return {
      {"ecc",
       {&kEccUncorrected, &kEccUncorrectedLifetime},
       JudgeErrorCounts,
       kCardKinds - kWithRas},
      {"ras", {&kEccUncorrected}, JudgeErrorCounts, kWithRas},
      {"row_remap", {&kRowRemapFailed, &kRowRemapPending, &kRemappedRows}, JudgeRows},
      {"page_retirement", {&kPageRetirementPending, &kPageRetirementFailed}, JudgePages},
  };
}

}  // namespace lsxpu
