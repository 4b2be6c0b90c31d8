// What the generated catalogue calls to turn members into values.
#pragma once

#include <algorithm>
#include <span>
#include <string>

#include "model/field.h"

namespace lsxpu {

// Empty for the unspecified value, and for one that is newer than this release.
inline std::string WordAt(std::span<const std::string_view> words, int number) {
  return number > 0 && number <= std::ssize(words) ? std::string(words[number - 1]) : "";
}

inline int NumberOfWord(std::span<const std::string_view> words, const Value& word) {
  const auto found = std::ranges::find(words, std::get<std::string>(word));
  return found == words.end() ? 0 : static_cast<int>(found - words.begin()) + 1;
}

inline Value ListValue(const google::protobuf::RepeatedPtrField<std::string>& items) {
  return items.empty() ? Value() : Value(List(items.begin(), items.end()));
}

Value ListValue(const google::protobuf::RepeatedPtrField<v1::CoreKind>& kinds);

// The codes.
Value ListValue(const google::protobuf::RepeatedPtrField<v1::Xid>& xids);

using TextMap = google::protobuf::Map<std::string, std::string>;

Value ListValue(const TextMap& map);
Value EntryValue(const TextMap& map, const std::string& key);
void CopyEntry(const TextMap& from, TextMap& to, const std::string& key);

template <typename T>
std::optional<T> OptionalOf(Value value) {
  return IsAbsent(value) ? std::nullopt : std::optional(std::get<T>(std::move(value)));
}
std::optional<std::vector<XidReports>> ReportsOf(
    const google::protobuf::RepeatedPtrField<v1::Xid>& xids);

}  // namespace lsxpu
