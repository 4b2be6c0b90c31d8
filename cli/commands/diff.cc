

#include "analysis/drift/compared.h"
#include "analysis/drift/fleet_diff.h"
#include "commands/commands.h"
#include "io/text/drift.h"
#include "model/inventory.h"
#include "source.h"

namespace lsxpu {

Truth RunDiff(const Options& options, Console& console) {
  Options new_options = options;
  new_options.arguments = {options.arguments.front()};
  if (options.arguments.size() == 2) {
    if (!options.from.empty()) throw Error("NEW and --from both name the new state");
    new_options.from = {options.arguments.back()};
  }
  const Options old_options = {.from = {options.arguments.front()},
                               .input_format = options.input_format};
  Source old_source(old_options, console);
  old_source.KeepQuiet();
  Source new_source(new_options, console);
  const bool text = options.format.value_or(Format::kText) == Format::kText;
  ReportWriter writer = console.WriterFor(*v1::DiffReport::descriptor(), options);
  FleetDiff fleets;
  old_source.ForEachHost(DriftNeeds(), [&](const v1::Host& host) { fleets.AddOld(host); });
  new_source.ForEachHost(DriftNeeds(), [&](const v1::Host& host) { fleets.AddNew(host); });

  const Truth unchanged =
      fleets.Run(new_options.from.empty(), [&](const std::vector<v1::Change>& changes, bool fleet) {
        if (text) {
          console.Write(ChangesText(changes, fleet, Console::Style(options)));
        } else {
          for (const v1::Change& change : changes) writer.Add(change);
        }
      });
  if (!text) {
    v1::DiffReport rest;
    rest.set_verdict(VerdictOf(unchanged));
    *rest.mutable_problems() = new_source.problems();
    writer.Finish(rest);
  }
  return unchanged;
}

}  // namespace lsxpu
