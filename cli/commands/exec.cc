#include <unistd.h>

#include <cstdlib>

#include "commands/commands.h"
#include "gpu_choice.h"
#include "model/file_descriptor.h"
#include "model/printable.h"
#include "probe/base/affinity.h"
#include "source.h"

namespace lsxpu {
namespace {

void BindNear(const Devices& gpus, Console& console) {
  CpuSet nearby;
  for (const v1::Device* gpu : gpus) {
    if (!gpu->has_local_cpus()) {
      console.Warn("--bind: the CPUs near " + gpu->name() +
                   " are not known, so the affinity stays");
      return;
    }
    nearby.merge(ParseCpuList(gpu->local_cpus()).value_or(CpuSet()));
  }
  const CpuSet allowed = GetAffinity().value_or(CpuSet());
  const CpuSet both = Intersect(nearby, allowed);
  if (both.empty()) {
    console.Warn("--bind: the GPUs are near CPUs " + FormatCpuList(nearby) +
                 " and this process may use only " + FormatCpuList(allowed) +
                 ", so the affinity stays");
  } else if (!SetAffinity(both)) {
    throw Error("--bind: cannot set the affinity: " + ErrnoText());
  }
}

[[noreturn]] void ReplaceProcess(std::vector<std::string> program) {
  std::vector<char*> argv;
  for (std::string& word : program) argv.push_back(word.data());
  argv.push_back(nullptr);
  execvp(argv.front(), argv.data());
  const int error = errno;
  throw CannotExecute("cannot run " + Quoted(program.front()) + ": " + ErrnoText(error),
                      error == ENOENT);
}

}  // namespace

Truth RunExec(const Options& options, Console& console) {
  if (options.program.empty())
    throw Error("no command is given", "put it after --, as in lsxpu exec -n 1 -- python train.py");
  const GpuChoice choice(options.arguments, options, kMaskable);
  // The other vendor's GPUs must be known too, to be hidden.
  Source(options, console).ForEachHost(Kinds::Gpus(), [&](const v1::Host& host) {
    const GpuChoice::Result chosen = choice.Choose(host);
    if (chosen.found != Truth::kTrue)
      throw Error(chosen.why_not, "`lsxpu doctor` says why a GPU is not usable");
    for (const auto& [name, value] : MaskFor(host, chosen.gpus))
      setenv(name.c_str(), value.c_str(), 1);
    if (options.bind) BindNear(chosen.gpus, console);
  });
  ReplaceProcess(options.program);
}

}  // namespace lsxpu
