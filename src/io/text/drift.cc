#include "io/text/drift.h"

#include <fmt/format.h>

#include <algorithm>

#include "model/strings.h"

namespace lsxpu {

std::string ChangesText(const std::vector<v1::Change>& changes, bool fleet,
                        const TextStyle& style) {
  std::vector<std::pair<const v1::Change*, std::vector<std::string>>> lines;
  for (const v1::Change& change : changes) {
    auto same = std::ranges::find(lines, change.message(),
                                  [](const auto& line) { return line.first->message(); });
    if (same == lines.end()) same = lines.insert(same, {&change, {}});
    same->second.push_back(change.device());
  }
  std::string text;
  for (const auto& [change, devices] : lines) {
    std::vector<std::string> subject;
    if (fleet || !change->has_device()) subject.push_back(change->host());
    if (change->has_device()) subject.push_back(Join(devices, ", "));
    text += style.Wrap("", 0, Join(subject, " ") + ": " + change->message(), 4);
  }
  return text;
}

std::string GroupsText(const std::vector<v1::HostGroup>& groups, const TextStyle& style) {
  constexpr int kMostNames = 12;
  std::string text;
  for (const v1::HostGroup& group : groups) {
    std::string names = Join(
        {group.hosts().begin(), group.hosts().begin() + std::min(group.hosts_size(), kMostNames)},
        ", ");
    if (group.hosts_size() > kMostNames)
      names += fmt::format(" and {} more", group.hosts_size() - kMostNames);
    if (group.majority()) {
      // Of two equal groups neither is the norm, so the reader must see which one stands for it.
      const bool tie =
          groups.size() > 1 && !groups[1].unknown() && groups[1].count() == group.count();
      text += style.Wrap("", 0,
                         fmt::format("{} alike{}: {}", group.count(), tie ? " (" + names + ")" : "",
                                     group.summary()),
                         4);
      continue;
    }
    std::vector<std::string> differences;
    if (group.unknown()) differences.emplace_back("could not tell, since a probe failed");
    for (const auto& difference : group.differences()) differences.push_back(difference.message());
    text += style.Wrap("", 0, names + ": " + Join(differences, "; "), 4);
  }
  return text;
}

}  // namespace lsxpu
