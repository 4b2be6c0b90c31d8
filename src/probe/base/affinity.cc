#include "probe/base/affinity.h"

#include <sched.h>

#include <array>

namespace lsxpu {
namespace {

// One cpu_set_t holds only 1024 CPUs.
using WideCpuMask = std::array<cpu_set_t, kMaxCpus / CPU_SETSIZE>;

}  // namespace

std::optional<CpuSet> GetAffinity(pid_t pid) {
  WideCpuMask mask{};
  if (sched_getaffinity(pid, sizeof mask, mask.data()) != 0) return std::nullopt;
  const auto count = static_cast<size_t>(CPU_COUNT_S(sizeof mask, mask.data()));
  CpuSet cpus;
  for (unsigned cpu = 0; cpus.size() < count; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof mask, mask.data())) cpus.insert(cpu);
  }
  return cpus;
}

bool SetAffinity(const CpuSet& cpus) {
  WideCpuMask mask{};
  for (const unsigned cpu : cpus) CPU_SET_S(cpu, sizeof mask, mask.data());
  return sched_setaffinity(0, sizeof mask, mask.data()) == 0;
}

}  // namespace lsxpu
