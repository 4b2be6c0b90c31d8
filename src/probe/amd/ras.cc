#include "probe/amd/ras.h"

#include <algorithm>

namespace lsxpu {
namespace {

struct BlockCounts {
  uint64_t uncorrected = 0;
  uint64_t corrected = 0;
};

std::optional<BlockCounts> ParseBlockCounts(std::string_view text) {
  const auto count = [&](std::string_view key) {
    return ParseInteger<uint64_t>(FindValue(text, key).value_or(""));
  };
  if (!count("ue") || !count("ce")) return std::nullopt;
  return BlockCounts{*count("ue"), *count("ce")};
}

// One letter for each page: R retired, P pending, F failed.
std::optional<std::string> ParsePageFlags(std::string_view text) {
  std::string flags;
  for (const std::string_view line : Split(text, '\n')) {
    const std::string_view flag = Trim(Split(line, ':').back());
    if (!line.empty() && flag != "R" && flag != "P" && flag != "F") return std::nullopt;
    flags += flag;
  }
  return flags;
}

}  // namespace

void ReadAmdErrorCounts(const SysDir& ras, v1::Device& device) {
  const Fields fields = {&field::kEccUncorrected, &field::kEccCorrected};
  const auto entries = ras.Entries();
  Gap gap = entries.gap();
  std::optional<BlockCounts> sum;
  for (const SysDir::Entry& entry : entries.ValueOr({})) {
    if (!entry.name.ends_with("_err_count")) continue;
    const auto block = ras.Parsed(entry.name, ParseBlockCounts);
    if (block.failed()) gap = block.gap();
    if (!block) continue;
    if (!sum) sum.emplace();
    sum->uncorrected += block->uncorrected;
    sum->corrected += block->corrected;
  }
  if (!sum || gap.how == Known::kFailed) MarkGaps(device, fields, gap);
  if (!sum) return;
  // With a block unread a zero would be a guess, while an error is one whatever the others say.
  const bool whole = gap.how != Known::kFailed;
  if (whole || sum->uncorrected > 0) device.set_ecc_uncorrected(sum->uncorrected);
  if (whole) device.set_ecc_corrected(sum->corrected);
}

void ReadAmdBadPages(const SysDir& ras, v1::Device& device) {
  const auto flags = ras.Parsed("gpu_vram_bad_pages", ParsePageFlags);
  if (!Feeds(device,
             {&field::kRetiredPages, &field::kPageRetirementPending, &field::kPageRetirementFailed},
             flags))
    return;
  device.set_retired_pages(static_cast<uint32_t>(std::ranges::count(*flags, 'R')));
  device.set_page_retirement_pending(Contains(*flags, "P"));
  device.set_page_retirement_failed(Contains(*flags, "F"));
}

}  // namespace lsxpu
