#include "probe/cpu/limits.h"

#include <algorithm>
#include <cmath>

namespace lsxpu {
namespace {

Answer<CpuSet> CapturedAffinity(const SysDir& root) {
  return root.Text("proc/self/status").Then([&](const std::string& status) -> Answer<CpuSet> {
    const auto list = FindValue(status, "Cpus_allowed_list");
    if (!list) return Gap();
    const auto cpus = ParseCpuList(*list);
    return cpus ? Answer(*cpus) : root.Garbled("proc/self/status");
  });
}

Answer<CpuSet> AllowedCpus(const Answer<CpuSet>& affinity, const CpuSet& online,
                           const CgroupLimit<CpuSet>& cpuset, v1::Device& cpu) {
  if (cpuset.gap) return *cpuset.gap;
  if (affinity.failed() || (!affinity && online.empty())) return affinity;
  CpuSet allowed = online.empty() ? *affinity : online;
  const auto narrow = [&](const CpuSet& to, const std::string& source) {
    if (std::ranges::includes(to, allowed)) return;
    allowed = Intersect(allowed, to);
    cpu.set_allowed_cpus_source(source);
  };
  if (cpuset.value) narrow(*cpuset.value, cpuset.file);
  if (affinity) narrow(*affinity, "affinity");
  if (allowed.empty())
    return Gap{Known::kFailed, "the cpuset, the affinity and the online CPUs share no CPU"};
  return allowed;
}

template <typename T>
void RecordLimit(const CgroupLimit<T>& limit, const Field& value, const Field& source,
                 v1::Device& cpu) {
  if (limit.gap) MarkGaps(cpu, {&value, &source}, *limit.gap);
  if (!limit.value) return;
  value.set(cpu, static_cast<double>(*limit.value));
  source.set(cpu, limit.file);
}

}  // namespace

void DescribeLimits(const SysDir& root, const std::optional<CpuSet>& affinity, const CpuSet& online,
                    const CgroupLimits& limits, v1::Device& cpu) {
  const Answer<CpuSet> own =
      affinity ? Answer(*affinity) : Gap{Known::kFailed, "the affinity cannot be read"};
  const auto allowed =
      AllowedCpus(root.live() ? own : CapturedAffinity(root), online, limits.cpuset, cpu);
  Record(cpu, field::kAllowedCpus, allowed.Map(FormatCpuList));
  RecordLimit(limits.cpu_quota, field::kCpuQuota, field::kCpuQuotaSource, cpu);
  RecordLimit(limits.memory, field::kMemoryLimit, field::kMemoryLimitSource, cpu);
  if (limits.levels) cpu.set_cgroup_levels(*limits.levels);

  if (allowed && !limits.cpu_quota.gap) {
    const auto count = static_cast<double>(allowed->size());
    cpu.set_usable_cpus(
        static_cast<uint32_t>(std::min(count, std::ceil(limits.cpu_quota.value.value_or(count)))));
  }
  InheritGap(cpu, field::kUsableCpus, {&field::kAllowedCpus, &field::kCpuQuota});
  if (cpu.has_memory_size() && !limits.memory.gap) {
    cpu.set_usable_memory(std::min(cpu.memory_size(), limits.memory.value.value_or(UINT64_MAX)));
  }
  InheritGap(cpu, field::kUsableMemory, {&field::kMemorySize, &field::kMemoryLimit});
}

}  // namespace lsxpu
