#include "io/text/drift.h"

#include <fmt/format.h>

#include <algorithm>

#include "io/text/fold.h"
#include "model/strings.h"

namespace lsxpu {

std::string ChangesText(const std::vector<v1::Change>& changes, bool fleet,
                        const TextStyle& style) {
  std::string text;
  for (const auto& same :
       Fold(changes, [](const v1::Change& change) { return change.message(); })) {
    const v1::Change* change = same.front();
    std::vector<std::string> subject;
    if (fleet || !change->has_device()) subject.push_back(change->host());
    if (change->has_device()) subject.push_back(DevicesOf(same));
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
    for (const auto& difference : group.differences()) differences.push_back(difference.message());
    if (differences.empty()) differences.emplace_back("a probe failed");
    text += style.Wrap(
        "", 0, names + (group.unknown() ? ": could not tell: " : ": ") + Join(differences, "; "),
        4);
  }
  return text;
}

}  // namespace lsxpu
