#include "probe/nvidia/mask.h"

#include "model/strings.h"

namespace lsxpu {
namespace {

bool IsCudaUuidEntry(std::string_view entry) {
  return entry.starts_with("GPU-") || entry.starts_with("MIG-");
}

}  // namespace

MaskResult ApplyCudaMask(std::string_view value, const std::vector<std::string>& uuids,
                         size_t indexed) {
  // The first entry decides between indices and UUIDs.
  const bool by_uuid = IsCudaUuidEntry(value);
  return WalkMask(value, OnRepeat::kHideAll, [&](std::string_view entry) -> std::optional<size_t> {
    if (by_uuid) return IsCudaUuidEntry(entry) ? OnlyOne(WithPrefix(uuids, entry)) : std::nullopt;
    entry = Trim(entry);
    ConsumePrefix(entry, "+");
    const std::string_view digits = entry.substr(0, entry.find_first_not_of("0123456789"));
    return IndexBelow(ParseInteger<size_t>(digits), indexed);
  });
}

}  // namespace lsxpu
