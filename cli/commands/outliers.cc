#include "analysis/drift/outliers.h"

#include "analysis/drift/compared.h"
#include "commands/commands.h"
#include "io/text/drift.h"
#include "source.h"

namespace lsxpu {

Truth RunOutliers(const Options& options, Console& console) {
  Source source(options, console);
  ReportWriter writer = console.WriterFor(*v1::OutliersReport::descriptor(), options);
  Outliers outliers;
  source.ForEachHost(DriftNeeds(), [&](const v1::Host& host) { outliers.Add(host); });
  if (!source.fleet()) console.Warn("one host has no outliers; --from takes a fleet of snapshots");
  const std::vector<v1::HostGroup> groups = outliers.Groups();
  const Truth alike = AreAlike(groups);

  if (options.format.value_or(Format::kText) == Format::kText) {
    console.Write(GroupsText(groups, Console::Style(options)));
    return alike;
  }
  for (const v1::HostGroup& group : groups) writer.Add(group);
  v1::OutliersReport rest;
  rest.set_verdict(VerdictOf(alike));
  *rest.mutable_problems() = source.problems();
  writer.Finish(rest);
  return alike;
}

}  // namespace lsxpu
