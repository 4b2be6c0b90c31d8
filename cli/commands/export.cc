#include "analysis/gpu_choice.h"
#include "commands/commands.h"
#include "convert/exports.h"
#include "source.h"

namespace lsxpu {

Truth RunExport(const Options& options, Console& console) {
  const Export& target = FindExport(options.arguments.front());
  const GpuChoice choice({options.arguments.begin() + 1, options.arguments.end()}, options.where,
                         {std::string(target.condition), target.required, options.count,
                          options.all, target.hands_out});
  const auto exporter = target.make();
  Source source(options, console);
  Search search;
  source.ForEachHost(choice.needs() | target.needs, [&](const v1::Host& host) {
    if (source.fleet() && !target.takes_fleet)
      throw Error(options.arguments.front() + " describes one host, and the input has several");
    const GpuChoice::Result chosen = choice.Choose(host);
    search.Add(chosen.found, source.Prefix(host));
    for (const std::string& warning : chosen.warnings) console.Warn(warning);
    for (const v1::Device* gpu : target.of_whole_node ? chosen.unusable : Devices())
      console.Warn(source.Prefix(host) + gpu->name() + " is left out: it is " +
                   DescribeState(*gpu));
    if (chosen.found.truth == Truth::kTrue) exporter->Add(host, chosen.gpus);
  });
  const Judgement& found = search.result();
  found.truth == Truth::kTrue ? console.Write(exporter->Text()) : console.Note(found.reason);
  return found.truth;
}

}  // namespace lsxpu
