#include "model/cpu_list.h"

#include <algorithm>
#include <cstdint>
#include <iterator>

#include "model/strings.h"

namespace lsxpu {

std::optional<CpuSet> ParseCpuList(std::string_view text) {
  CpuSet cpus;
  if (text.empty()) return cpus;
  size_t listed = 0;
  for (const std::string_view range : Split(text, ',')) {
    const auto ends = Split(range, '-');
    const auto first = ParseInteger<unsigned>(ends.front());
    const auto last = ParseInteger<unsigned>(ends.back());
    if (ends.size() > 2 || !first || !last || *first > *last || *last >= kMaxCpus) {
      return std::nullopt;
    }
    listed += *last - *first + 1;
    if (listed > kMaxCpus) return std::nullopt;
    for (unsigned cpu = *first; cpu <= *last; ++cpu) cpus.insert(cpus.end(), cpu);
  }
  return cpus;
}

std::optional<CpuSet> ParseCpuMask(std::string_view text) {
  constexpr unsigned kGroupBits = 32;
  const auto groups = Split(text, ',');
  if (groups.size() > kMaxCpus / kGroupBits) return std::nullopt;
  CpuSet cpus;
  for (unsigned i = 0; i < groups.size(); ++i) {
    const std::string_view group = groups[groups.size() - 1 - i];
    const auto bits = ParseInteger<uint32_t>(group, 16);
    // Only the first group may be short; a short later one means that the file was cut.
    if (!bits || (group.size() != kGroupBits / 4 && i + 1 != groups.size())) return std::nullopt;
    for (unsigned bit = 0; bit < kGroupBits; ++bit) {
      if (((*bits >> bit) & 1U) != 0) cpus.insert(cpus.end(), i * kGroupBits + bit);
    }
  }
  return cpus;
}

std::string FormatCpuList(const CpuSet& cpus) {
  std::string text;
  for (auto next = cpus.begin(); next != cpus.end();) {
    const unsigned first = *next;
    unsigned last = first;
    for (++next; next != cpus.end() && *next == last + 1; ++next) ++last;
    text += (text.empty() ? "" : ",") + std::to_string(first);
    if (last != first) text += "-" + std::to_string(last);
  }
  return text;
}

CpuSet Intersect(const CpuSet& a, const CpuSet& b) {
  CpuSet both;
  std::ranges::set_intersection(a, b, std::inserter(both, both.end()));
  return both;
}

}  // namespace lsxpu
