#include "launch/program.h"

#include <unistd.h>

#include "model/cpu_list.h"
#include "model/file_descriptor.h"
#include "model/printable.h"
#include "probe/base/affinity.h"

namespace lsxpu {

std::optional<std::string> BindNear(const Devices& gpus) {
  CpuSet nearby;
  for (const v1::Device* gpu : gpus) {
    if (!gpu->has_local_cpus()) return "the CPUs near " + gpu->name() + " are not known";
    nearby.merge(ParseCpuList(gpu->local_cpus()).value_or(CpuSet()));
  }
  const CpuSet allowed = GetAffinity().value_or(CpuSet());
  const CpuSet both = Intersect(nearby, allowed);
  if (both.empty())
    return "the GPUs are near CPUs " + FormatCpuList(nearby) + " and this process may use only " +
           FormatCpuList(allowed);
  if (!SetAffinity(both)) throw Error("--bind: cannot set the affinity: " + ErrnoText());
  return std::nullopt;
}

void ReplaceProcess(std::vector<std::string> program) {
  std::vector<char*> argv;
  for (std::string& word : program) argv.push_back(word.data());
  argv.push_back(nullptr);
  execvp(argv.front(), argv.data());
  const int error = errno;
  throw CannotExecute("cannot run " + Quoted(program.front()) + ": " + ErrnoText(error),
                      error == ENOENT);
}

}  // namespace lsxpu
