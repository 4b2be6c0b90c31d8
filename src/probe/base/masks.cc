#include "probe/base/masks.h"

#include <algorithm>

#include "model/environment.h"
#include "model/printable.h"
#include "model/strings.h"

namespace lsxpu {
namespace {

enum class OnRepeat { kHideAll, kEndList, kSkip };

// `resolve` gives the position that an entry names, or nothing if the entry is invalid.
template <typename Resolve>
MaskResult WalkMask(std::string_view value, OnRepeat on_repeat, const Resolve& resolve) {
  MaskResult result;
  if (value.empty()) return result;
  const auto entries = Split(value, ',');
  for (size_t i = 0; i < entries.size(); ++i) {
    const std::string entry = Quoted(entries[i]);
    const std::string tail = i + 1 < entries.size() ? ", so the entries after it are dropped" : "";
    const std::optional<size_t> position = resolve(entries[i]);
    if (!position) {
      // A lone -1 is the usual way to ask for no GPU, and a trailing comma loses nothing.
      const bool meant = value == "-1" || (entries[i].empty() && tail.empty());
      if (!meant) result.complaint = (entry + " names no single GPU").append(tail);
      break;
    }
    if (std::ranges::find(result.visible, *position) == result.visible.end()) {
      result.visible.push_back(*position);
    } else if (on_repeat == OnRepeat::kHideAll) {
      return {.complaint = entry + " is repeated, which hides every GPU"};
    } else if (on_repeat == OnRepeat::kEndList) {
      result.complaint = (entry + " is repeated").append(tail);
      break;
    }
  }
  return result;
}

std::vector<size_t> WithPrefix(const std::vector<std::string>& uuids, std::string_view prefix) {
  std::vector<size_t> positions;
  for (size_t i = 0; i < uuids.size(); ++i) {
    if (uuids[i].starts_with(prefix)) positions.push_back(i);
  }
  return positions;
}

std::optional<size_t> OnlyOne(const std::vector<size_t>& positions) {
  return positions.size() == 1 ? std::optional(positions.front()) : std::nullopt;
}

std::optional<size_t> IndexBelow(std::optional<size_t> index, size_t count) {
  return index && *index < count ? index : std::nullopt;
}

bool IsCudaUuidEntry(std::string_view entry) {
  return entry.starts_with("GPU-") || entry.starts_with("MIG-");
}

}  // namespace

std::optional<Mask> Mask::FromEnvironment(const char* variable) {
  const auto value = GetEnv(variable);
  return value ? std::optional(Mask{variable, *value}) : std::nullopt;
}

std::string Mask::ToString() const { return variable + "=" + Printable(value); }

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

MaskResult ApplyRocrMask(std::string_view value, const std::vector<std::string>& uuids) {
  std::vector<std::string> upper_uuids;
  std::ranges::transform(uuids, std::back_inserter(upper_uuids), Upper);
  return WalkMask(value, OnRepeat::kEndList, [&](std::string_view raw) -> std::optional<size_t> {
    const std::string upper = Upper(Trim(raw));
    std::string_view entry = upper;
    if (entry.starts_with("GPU-")) {
      return entry.size() >= 5 ? OnlyOne(WithPrefix(upper_uuids, entry)) : std::nullopt;
    }
    // As strtol reads it with base 0.
    ConsumePrefix(entry, "+");
    int base = entry.starts_with('0') ? 8 : 10;
    if (ConsumePrefix(entry, "0X")) base = 16;
    return IndexBelow(ParseInteger<size_t>(entry, base), uuids.size());
  });
}

MaskResult ApplyHipMask(std::string_view value, const std::vector<std::string>& uuids) {
  return WalkMask(value, OnRepeat::kSkip, [&](std::string_view entry) -> std::optional<size_t> {
    if (entry.starts_with("GPU-")) {
      const auto positions = WithPrefix(uuids, entry);
      return positions.empty() ? std::nullopt : std::optional(positions.front());
    }
    const auto index = IndexBelow(ParseInteger<size_t>(entry), uuids.size());
    return index && std::to_string(*index) == entry ? index : std::nullopt;
  });
}

void NoteMask(const Mask& mask, const std::vector<std::string>& left,
              const std::optional<std::string>& complaint, v1::DeviceType kind, v1::Host& host) {
  AddNotice(host, "mask", kind,
            mask.ToString() + " leaves " + (left.empty() ? "no GPU" : Join(left, ", ")), false);
  if (complaint) AddNotice(host, "mask_entry", kind, mask.ToString() + ": " + *complaint, true);
}

void AddNotice(v1::Host& host, const std::string& id, v1::DeviceType kind,
               const std::string& message, bool suspect) {
  v1::Notice& notice = *host.add_notices();
  notice.set_id(id);
  notice.set_kind(kind);
  notice.set_message(message);
  notice.set_suspect(suspect);
}

}  // namespace lsxpu
