#include "model/host_list.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "model/error.h"
#include "model/printable.h"
#include "model/strings.h"

namespace lsxpu {
namespace {

using Names = std::vector<std::string>;

void RequireFewHosts(uint64_t count) {
  if (count > kMostListedHosts)
    throw Error(fmt::format("the list has more than the limit of {} hosts", kMostListedHosts));
}

// "01-03,07".
Names ExpandRanges(std::string_view ranges) {
  Names numbers;
  for (const std::string_view range : Split(ranges, ',')) {
    const auto ends = Split(Trim(range), '-');
    const auto first = ParseInteger<uint32_t>(ends.front());
    const auto last = ParseInteger<uint32_t>(ends.back());
    if (ends.size() > 2 || !first || !last || *first > *last)
      throw Error(Quoted(range) + " is not a range", "write it like n[01-64,70]");
    RequireFewHosts(numbers.size() + (uint64_t{*last} - *first + 1));
    for (uint64_t number = *first; number <= *last; ++number)
      numbers.push_back(fmt::format("{:0{}}", number, ends.front().size()));
  }
  return numbers;
}

// Takes one name with its brackets from the start of `text`.
Names ExpandOne(std::string_view& text) {
  constexpr size_t kLongestName = 255;
  Names names = {""};
  while (!text.empty() && text.front() != ',' && !IsBlank(text.front())) {
    const bool bracket = text.front() == '[';
    const size_t end = bracket ? text.find(']') : text.find_first_of("[], \t\r\n");
    if (bracket ? end == std::string_view::npos : end == 0)
      throw Error("its brackets do not match", "write it like n[01-64,70]");
    const Names parts =
        bracket ? ExpandRanges(text.substr(1, end - 1)) : Names{std::string(text.substr(0, end))};
    text.remove_prefix(std::min(text.size(), bracket ? end + 1 : end));
    RequireFewHosts(uint64_t{names.size()} * parts.size());
    if (names.back().size() + parts.back().size() > kLongestName)
      throw Error("a name is longer than 255 characters");
    Names longer;
    for (const std::string& name : names) {
      for (const std::string& part : parts) longer.push_back(name + part);
    }
    names = std::move(longer);
  }
  return names;
}

std::string FoldNumbers(const std::set<std::pair<size_t, uint32_t>>& numbers) {
  Names ranges;
  for (auto first = numbers.begin(); first != numbers.end();) {
    // A range has the width of its first number, until the numbers outgrow it.
    const auto spell = [&](uint32_t number) { return fmt::format("{:0{}}", number, first->first); };
    auto last = first;
    for (auto next = std::next(last); next != numbers.end() && next->second == last->second + 1 &&
                                      next->first == spell(next->second).size();
         ++next)
      last = next;
    ranges.push_back(spell(first->second) + (last == first ? "" : "-" + spell(last->second)));
    first = std::next(last);
  }
  return numbers.size() > 1 ? "[" + Join(ranges, ",") + "]" : Join(ranges, "");
}

}  // namespace

std::vector<std::string> ExpandHostList(std::string_view text) {
  Names all;
  while (!text.empty()) {
    for (std::string& name : ExpandOne(text)) {
      if (!name.empty()) all.push_back(std::move(name));
    }
    RequireFewHosts(all.size());
    text.remove_prefix(std::min<size_t>(text.size(), 1));
  }
  if (all.empty()) throw Error("the list is empty", "is a shell variable unset?");
  return all;
}

std::string FoldHostList(const std::vector<std::string>& names) {
  constexpr size_t kMostDigits = 9;
  // By the start of the name, and whether a number follows: each one's width and value.
  std::map<std::pair<std::string_view, bool>, std::set<std::pair<size_t, uint32_t>>> numbers;
  for (const std::string_view name : names) {
    const std::string_view digits = name.substr(name.find_last_not_of("0123456789") + 1);
    if (digits.empty() || digits.size() > kMostDigits) {
      numbers[{name, false}];
    } else {
      numbers[{name.substr(0, name.size() - digits.size()), true}].emplace(
          digits.size(), ParseInteger<uint32_t>(digits).value_or(0));
    }
  }
  Names parts;
  for (const auto& [start, of_start] : numbers)
    parts.push_back(std::string(start.first) + FoldNumbers(of_start));
  return Join(parts, ",");
}

std::string PastableHostList(const std::vector<std::string>& names) {
  const auto plain = [](const std::string& name) {
    return std::ranges::all_of(name, [](char c) {
      return IsLetter(c) || IsDigit(c) || c == '-' || c == '.' || c == '_' || c == ':';
    });
  };
  const std::string list = FoldHostList(names);
  return std::ranges::all_of(names, plain) ? list : ShellQuoted(list);
}

}  // namespace lsxpu
