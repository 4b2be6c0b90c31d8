#include <algorithm>

#include "commands/commands.h"
#include "io/text/processes.h"
#include "model/fields.h"
#include "model/reading.h"
#include "query/judge.h"
#include "source.h"

namespace lsxpu {

Truth RunPs(const Options& options, Console& console) {
  Selection selection(options.arguments, options.where, Selection::Reach::kEveryDevice);
  selection.Narrow("gpu");
  Source source(options, console);
  ReportWriter writer = console.WriterFor(v1::ProcessList(), options);
  std::vector<v1::Process> processes;
  Judgement told;
  source.ForEachHost(
      selection.needs() | Needs{.topics = field::kUsers.topics}, [&](const v1::Host& host) {
        const Selected selected = selection.Apply(host);
        told = Judge(selected, {.at_least_one = !options.arguments.empty()});
        for (const v1::Device* gpu : selected.devices) {
          const bool may_have_any =
              (gpu->state() == v1::STATE_USABLE || gpu->state() == v1::STATE_HIDDEN) &&
              !IsBystander(*gpu);
          const Reading count = Read(field::kNumProcesses, *gpu);
          if ((count.failed() || (may_have_any && count.open())) && told.truth == Truth::kTrue)
            told = {Truth::kUnknown, gpu->name() + ": " + DescribeGap(field::kNumProcesses, *gpu)};
          std::ranges::copy_if(
              host.processes(), std::back_inserter(processes),
              [&](const v1::Process& process) { return process.device() == gpu->name(); });
        }
      });
  if (options.format.value_or(Format::kText) == Format::kText) {
    console.Write(ProcessesText(processes, Console::Style(options)));
    if (processes.empty() && told.truth == Truth::kTrue) console.Note("no process is listed");
  } else {
    for (const v1::Process& process : processes) writer.Add(process);
    writer.Finish(source.Frame<v1::ProcessList>());
  }
  if (told.truth != Truth::kTrue) console.Note(told.reason);
  return told.truth;
}

}  // namespace lsxpu
