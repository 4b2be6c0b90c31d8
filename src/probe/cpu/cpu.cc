#include "probe/cpu/cpu.h"

#include <gnu/libc-version.h>
#include <sys/utsname.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "model/printable.h"
#include "probe/cpu/cgroup.h"
#include "probe/cpu/core_kinds.h"
#include "probe/cpu/cpu_topology.h"
#include "probe/cpu/cpuinfo.h"
#include "probe/cpu/memory.h"

namespace lsxpu {
namespace {

std::optional<std::string> ArchitectureOf(const SysDir& root, const CpuInfo& info) {
  utsname system = {};
  if (root.live() && uname(&system) == 0) return system.machine;
  if (info.architecture) return info.architecture;
  if (auto named = root.Line("proc/sys/kernel/arch")) return named;
  // hwloc-gather-topology saves uname's answer here.
  const std::string saved = root.Read("proc/hwloc-nofile-info");
  const auto named = FindValue(saved, "Architecture");
  return named ? std::optional(CleanName(*named)) : std::nullopt;
}

void DescribeProcessor(const SysDir& root, const CpuInfo& info, v1::Device& cpu) {
  if (info.vendor) cpu.set_vendor(*info.vendor);
  if (info.vendor_id) cpu.set_vendor_id(*info.vendor_id);
  std::vector<std::string> models;
  for (const auto& [number, model] : info.models) {
    if (std::ranges::find(models, model) == models.end()) models.push_back(model);
  }
  if (!models.empty()) cpu.set_model(Join(models, " + "));
  if (const auto architecture = ArchitectureOf(root, info)) cpu.set_architecture(*architecture);
  for (const std::string& flag : info.flags) cpu.add_flags(flag);
  if (const auto level = IsaLevel(info.flags)) cpu.set_isa_level(*level);
  if (info.nominal_mhz) cpu.set_frequency(*info.nominal_mhz);
  if (info.l3_cache_size) cpu.set_l3_cache_size(*info.l3_cache_size);
  if (root.live()) (*cpu.mutable_environment())["glibc"] = gnu_get_libc_version();
}

std::optional<uint32_t> CountPackages(const std::vector<Core>& cores, const SysDir& cpu_dir,
                                      const v1::Device& cpu) {
  const uint32_t packages = cores.back().package + 1;
  // Arm kernels before 6.0 number each cluster of one chip as a package.
  if (cpu.architecture() == "aarch64" && Contains(cpu.model(), " + ")) return 1;
  // A hypervisor that hides the sockets gives -1, and each core a package of its own.
  const SysDir first = cpu_dir.Dir("cpu" + std::to_string(*cores.front().cpus.begin()));
  const bool hidden = packages > 1 && packages == cores.size() &&
                      first.Dir("topology").Number<int>("physical_package_id") == -1;
  return hidden ? std::nullopt : std::optional(packages);
}

void DescribeCores(const std::vector<Core>& cores, const CpuInfo& info, const SysDir& cpu_dir,
                   v1::Device& cpu) {
  if (const auto packages = CountPackages(cores, cpu_dir, cpu)) cpu.set_num_packages(*packages);
  cpu.set_num_cores(static_cast<uint32_t>(cores.size()));
  for (v1::CoreKind& kind : GroupCores(cores, info, cpu_dir)) {
    cpu.set_num_threads(cpu.num_threads() + kind.num_threads());
    if (kind.model() == cpu.model()) kind.clear_model();
    *cpu.add_core_kinds() = std::move(kind);
  }
  const v1::CoreKind& fastest = cpu.core_kinds(0);
  if (fastest.has_frequency()) cpu.set_frequency(fastest.frequency());
  if (fastest.has_l1_cache_size()) cpu.set_l1_cache_size(fastest.l1_cache_size());
  if (fastest.has_l2_cache_size()) cpu.set_l2_cache_size(fastest.l2_cache_size());
  if (fastest.has_l3_cache_size()) cpu.set_l3_cache_size(fastest.l3_cache_size());
}

std::optional<CpuSet> CapturedAffinity(const SysDir& root) {
  const std::string status = root.Read("proc/self/status");
  const auto list = FindValue(status, "Cpus_allowed_list");
  return list ? ParseCpuList(*list) : std::nullopt;
}

void DescribeAllowedCpus(const std::optional<CpuSet>& affinity, const std::vector<Core>& cores,
                         const CgroupLimits& limits, v1::Device& cpu) {
  std::optional<CpuSet> allowed = cores.empty() ? affinity : CpusOf(cores);
  if (!allowed || limits.cpuset.damaged) return;
  const auto narrow = [&](const std::optional<CpuSet>& to, const std::string& source) {
    if (!to || std::ranges::includes(*to, *allowed)) return;
    allowed = Intersect(*allowed, *to);
    cpu.set_allowed_cpus_source(source);
  };
  narrow(limits.cpuset.value, limits.cpuset.file);
  narrow(affinity, "affinity");
  if (allowed->empty()) return;
  cpu.set_allowed_cpus(FormatCpuList(*allowed));
  if (limits.cpu_quota.damaged) return;
  const auto count = static_cast<double>(allowed->size());
  const double usable = std::min(count, std::ceil(limits.cpu_quota.value.value_or(count)));
  cpu.set_usable_cpus(static_cast<uint32_t>(usable));
}

void DescribeLimits(const CgroupLimits& limits, v1::Device& cpu, Reporter& reporter) {
  const auto report_damage = [&](const auto& limit) {
    if (limit.damaged) reporter.Conclude(v1::OUTCOME_FAILED, "cannot understand " + limit.file);
  };
  report_damage(limits.cpuset);
  report_damage(limits.cpu_quota);
  report_damage(limits.memory);
  if (limits.cpu_quota.value) {
    cpu.set_cpu_quota(*limits.cpu_quota.value);
    cpu.set_cpu_quota_source(limits.cpu_quota.file);
  }
  if (limits.memory.value) {
    cpu.set_memory_limit(*limits.memory.value);
    cpu.set_memory_limit_source(limits.memory.file);
  }
  if (cpu.has_memory_size() && !limits.memory.damaged) {
    cpu.set_usable_memory(std::min(cpu.memory_size(), limits.memory.value.value_or(UINT64_MAX)));
  }
}

}  // namespace

void ProbeCpu(const SysDir& root, const std::optional<CpuSet>& affinity, Reporter& reporter) {
  constexpr size_t kLongestCpuinfo = size_t{64} << 20U;
  v1::Device& cpu = *reporter.findings().mutable_common();
  const SysDir::Contents cpuinfo = root.TryRead("proc/cpuinfo", kLongestCpuinfo);
  const CpuInfo info = CpuInfo::Parse(cpuinfo.text.value_or(""));
  DescribeProcessor(root, info, cpu);

  const SysDir cpu_dir = root.Dir("sys/devices/system/cpu");
  std::vector<Core> cores;
  try {
    if (cpuinfo.error == EFBIG) throw std::runtime_error("/proc/cpuinfo is larger than 64 MiB");
    if (!cpu_dir && root.live()) throw std::runtime_error("/sys/devices/system/cpu is missing");
    // A capture may leave the CPUs out.
    if (!cpu_dir.Numbered("cpu").empty()) cores = ReadCores(root);
  } catch (const std::runtime_error& damage) {
    reporter.Conclude(v1::OUTCOME_FAILED, damage.what());
  }
  if (!cores.empty()) DescribeCores(cores, info, cpu_dir, cpu);

  std::vector<v1::NumaNode> nodes = ReadNumaNodes(root, cores);
  ReadHostMemory(root, nodes, cpu);
  if (nodes.empty() && !cores.empty()) nodes.push_back(WholeMachineNode(cores, cpu));
  if (!nodes.empty()) cpu.set_num_numa_nodes(static_cast<uint32_t>(nodes.size()));
  reporter.findings().mutable_numa_nodes()->Add(nodes.begin(), nodes.end());

  const CgroupLimits limits = ReadCgroupLimits(root);
  DescribeAllowedCpus(root.live() ? affinity : CapturedAffinity(root), cores, limits, cpu);
  DescribeLimits(limits, cpu, reporter);
}

}  // namespace lsxpu
