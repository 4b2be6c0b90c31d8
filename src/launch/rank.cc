#include "launch/rank.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "model/environment.h"
#include "model/error.h"
#include "model/printable.h"
#include "model/strings.h"
#include "probe/base/affinity.h"
#include "probe/base/sys_dir.h"

namespace lsxpu {
namespace {

// Whole cores where there are enough, and else single threads. With too few of those, all.
CpuSet ShareOf(const CpuSet& cpus, size_t position, size_t sharers) {
  std::set<CpuSet> cores;
  const SysDir root = SysDir::Live();
  for (const unsigned cpu : cpus) {
    const SysDir topology = root.Dir(fmt::format("sys/devices/system/cpu/cpu{}/topology", cpu));
    cores.insert(
        Intersect(cpus, topology.Cpus("thread_siblings_list", "thread_siblings").ValueOr({cpu})));
  }
  std::vector<CpuSet> parts(cores.begin(), cores.end());
  if (parts.size() < sharers) {
    parts.clear();
    for (const unsigned cpu : cpus) parts.push_back({cpu});
  }
  if (parts.size() < sharers) return cpus;
  CpuSet share;
  for (size_t i = position * parts.size() / sharers; i < (position + 1) * parts.size() / sharers;
       ++i)
    share.merge(parts[i]);
  return share;
}

}  // namespace

Rank Rank::FromEnvironment() {
  // Under mpirun in a Slurm job, Slurm's number is that of mpirun's own daemon.
  constexpr auto kVariables = std::to_array<std::pair<const char*, const char*>>(
      {{"OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"},
       {"MPI_LOCALRANKID", "MPI_LOCALNRANKS"},
       {"SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE"}});
  for (const auto& [of_number, of_count] : kVariables) {
    const auto text = GetEnv(of_number);
    if (!text) continue;
    const auto number = ParseInteger<size_t>(*text);
    if (!number)
      throw Error(fmt::format("--rank: {} is {}, which is no number", of_number, Quoted(*text)));
    // Slurm writes "4(x2)" for like nodes, and a list for unlike ones.
    const std::string counts = GetEnv(of_count).value_or("");
    return {*number, Contains(counts, ",") ? std::nullopt
                                           : ParseInteger<size_t>(Split(counts, '(').front())};
  }
  throw Error(
      "--rank: no launcher has told this process its rank",
      "run it under mpirun or srun; torchrun needs only one exec around it, without --rank");
}

std::optional<std::string> BindNear(const Devices& gpus, const Devices& of_ranks) {
  CpuSet nearby;
  for (const v1::Device* gpu : gpus) {
    if (!gpu->has_local_cpus()) return "the CPUs near " + gpu->name() + " are not known";
    nearby.merge(ParseCpuList(gpu->local_cpus()).value_or(CpuSet()));
  }
  const CpuSet allowed = GetAffinity().value_or(CpuSet());
  CpuSet both = Intersect(nearby, allowed);
  if (both.empty())
    return "the GPUs are near CPUs " + FormatCpuList(nearby) + " and this process may use only " +
           FormatCpuList(allowed);
  Devices sharers = of_ranks;
  std::erase_if(sharers, [&](const v1::Device* other) {
    return other->local_cpus() != gpus.front()->local_cpus();
  });
  const auto own = std::ranges::find(sharers, gpus.front());
  // A launcher that gives each rank its own CPUs has divided them already.
  if (own != sharers.end() &&
      std::ranges::includes(both, Intersect(nearby, GetAffinity(getppid()).value_or(allowed))))
    both = ShareOf(both, static_cast<size_t>(own - sharers.begin()), sharers.size());
  if (!SetAffinity(both)) throw Error("--bind: cannot set the affinity: " + ErrnoText());
  return std::nullopt;
}

}  // namespace lsxpu
