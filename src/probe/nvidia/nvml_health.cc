#include "probe/nvidia/nvml_health.h"

#include "probe/nvidia/terms.h"

namespace lsxpu {
namespace {

void ReadNvmlMemoryErrors(const NvmlGpu& card) {
  card.Record(field::kEccEnabled, card.GetEach(nvml::kGetEccMode).Map([](const auto& modes) {
    return IsOn(modes[0]);
  }));
  const auto count = [&](const Field& field, int type, int span) {
    card.Record(field, card.Get<uint64_t>(nvml::kGetEccErrors, type, span));
  };
  count(field::kEccCorrected, nvml::kCorrected, nvml::kSinceLoad);
  count(field::kEccUncorrected, nvml::kUncorrected, nvml::kSinceLoad);
  count(field::kEccCorrectedLifetime, nvml::kCorrected, nvml::kLifetime);
  count(field::kEccUncorrectedLifetime, nvml::kUncorrected, nvml::kLifetime);

  const auto rows = card.GetEach(nvml::kGetRemappedRows);
  if (Feeds(card.device(),
            {&field::kRemappedRows, &field::kRowRemapPending, &field::kRowRemapFailed}, rows)) {
    const auto [corrected, uncorrected, pending, failed] = *rows;
    card.device().set_remapped_rows(corrected + uncorrected);
    card.device().set_row_remap_pending(pending != 0);
    card.device().set_row_remap_failed(failed != 0);
  }
  card.Record(field::kPageRetirementPending, card.Get<int>(nvml::kGetPagesPending).Map(IsOn));
}

Answer<v1::FabricState> FabricStateOf(const nvml::FabricInfo& fabric) {
  if (fabric.state == nvml::kFabricNotStarted) return v1::FABRIC_STATE_NOT_STARTED;
  if (fabric.state == nvml::kFabricInProgress) return v1::FABRIC_STATE_IN_PROGRESS;
  if (fabric.state != nvml::kFabricCompleted) return Gap();
  return fabric.status == nvml::kSuccess ? v1::FABRIC_STATE_COMPLETED : v1::FABRIC_STATE_FAILED;
}

}  // namespace

void ReadNvmlHealth(const NvmlGpu& card) {
  ReadNvmlMemoryErrors(card);
  card.Record(field::kPcieReplays, card.Get<unsigned>(nvml::kGetPcieReplays));
  card.Record(field::kFabricState,
              card.Get<nvml::FabricInfo>(nvml::kGetFabricInfo).Then(FabricStateOf));
}

}  // namespace lsxpu
