#include <cstdlib>

#include "analysis/gpu_choice.h"
#include "commands/commands.h"
#include "convert/visibility.h"
#include "launch/program.h"
#include "model/fields.h"
#include "source.h"

namespace lsxpu {

Truth RunExec(const Options& options, Console& console) {
  if (options.program.empty())
    throw Error("no command is given", "put it after --, as in lsxpu exec -n 1 -- python train.py");
  const GpuChoice choice(options.arguments, options.where,
                         {.condition = "gpu", .count = options.count, .hands_out = true});
  // The other vendors' GPUs must be known too, to be hidden.
  const Needs needs = choice.needs() | Needs{kCardKinds, field::kLocalCpus.topics};
  Source(options, console).ForEachHost(needs, [&](const v1::Host& host) {
    const GpuChoice::Result chosen = choice.Choose(host);
    if (chosen.found.truth != Truth::kTrue)
      throw Error(chosen.found.reason, "`lsxpu doctor` says why a GPU is not usable");
    for (const std::string& warning : chosen.warnings) console.Warn(warning);
    for (const auto& [name, value] : VisibilityFor(host, chosen.gpus))
      setenv(name.c_str(), value.c_str(), 1);
    if (const auto why_not = options.bind ? BindNear(chosen.gpus) : std::nullopt)
      console.Warn("--bind: " + *why_not + ", so the affinity stays");
  });
  ReplaceProcess(options.program);
}

}  // namespace lsxpu
