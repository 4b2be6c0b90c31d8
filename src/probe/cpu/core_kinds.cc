#include "probe/cpu/core_kinds.h"

#include <algorithm>
#include <iterator>
#include <tuple>

namespace lsxpu {
namespace {

struct CoreGroup {
  std::string model;
  std::optional<uint32_t> mhz;
  decltype(Core::caches) caches;
  CpuSet cpus;
  unsigned cores = 0;
  // Known to have none, as Intel's low-power E-cores.
  bool lacks_l3 = false;
};

SysDir DirOfCpu(const SysDir& cpu_dir, unsigned cpu) {
  return cpu_dir.Dir("cpu" + std::to_string(cpu));
}

ValueOrGap<uint32_t> TopClock(const SysDir& cpu_dir, unsigned cpu) {
  constexpr uint32_t kSlowestKhz = 100'000;
  return DirOfCpu(cpu_dir, cpu)
      .Dir("cpufreq")
      .Number<uint32_t>("cpuinfo_max_freq")
      .If([](uint32_t khz) { return khz >= kSlowestKhz; })
      .Map([](uint32_t khz) { return khz / 1000; });
}

// hwloc reads "12junk" as 12 KiB. A size counts only if a well-formed file gives it.
void DropUnsoundCaches(CoreGroup& core, const SysDir& cpu_dir) {
  const SysDir caches = DirOfCpu(cpu_dir, *core.cpus.begin()).Dir("cache");
  std::set<uint64_t> sizes;
  for (const unsigned index : caches.Numbered("index").ValueOr({})) {
    const std::string size = caches.Dir("index" + std::to_string(index)).Line("size").ValueOr("");
    if (!size.ends_with('K')) continue;
    sizes.insert(1024ULL * ParseInteger<uint32_t>(size.substr(0, size.size() - 1)).value_or(0));
  }
  for (auto& size : core.caches) {
    if (size && caches && !sizes.contains(*size)) size.reset();
  }
}

bool LacksLevel3(const SysDir& cpu_dir, unsigned cpu) {
  const SysDir caches = DirOfCpu(cpu_dir, cpu).Dir("cache");
  const std::vector<unsigned> indices = caches.Numbered("index").ValueOr({});
  return !indices.empty() && std::ranges::all_of(indices, [&](unsigned index) {
    return caches.Dir("index" + std::to_string(index)).Number("level").ValueOr(3) < 3;
  });
}

// What is unknown tells no two cores apart. Nor do the few hundred MHz of a favoured core.
bool IsSameKind(const CoreGroup& a, const CoreGroup& b) {
  constexpr double kClockSpread = 1.15;
  if (!a.model.empty() && !b.model.empty() && a.model != b.model) return false;
  if ((a.lacks_l3 && b.caches[2]) || (b.lacks_l3 && a.caches[2])) return false;
  for (size_t i = 0; i < a.caches.size(); ++i) {
    if (a.caches[i] && b.caches[i] && a.caches[i] != b.caches[i]) return false;
  }
  return !a.mhz || !b.mhz || std::max(*a.mhz, *b.mhz) <= kClockSpread * std::min(*a.mhz, *b.mhz);
}

v1::CoreKind KindOfGroup(const CoreGroup& group) {
  v1::CoreKind kind;
  if (!group.model.empty()) kind.set_model(group.model);
  kind.set_num_cores(group.cores);
  kind.set_num_threads(static_cast<uint32_t>(group.cpus.size()));
  kind.set_cpus(FormatCpuList(group.cpus));
  if (group.mhz) kind.set_frequency(*group.mhz);
  const auto& [l1, l2, l3] = group.caches;
  if (l1) kind.set_l1_cache_size(*l1);
  if (l2) kind.set_l2_cache_size(*l2);
  if (l3) kind.set_l3_cache_size(*l3);
  return kind;
}

}  // namespace

std::vector<v1::CoreKind> GroupCores(const std::vector<Core>& cores, const CpuInfo& info,
                                     const SysDir& cpu_dir, v1::Device& gaps) {
  std::vector<CoreGroup> groups;
  for (const Core& core : cores) {
    const unsigned cpu = *core.cpus.begin();
    const auto model = info.models.find(cpu);
    const ValueOrGap<uint32_t> clock = TopClock(cpu_dir, cpu);
    if (clock.failed()) MarkGap(gaps, field::kFrequency, clock.gap());
    CoreGroup one = {model == info.models.end() ? "" : model->second,
                     clock ? std::optional(*clock) : std::nullopt,
                     core.caches,
                     core.cpus,
                     1,
                     !core.caches[2] && LacksLevel3(cpu_dir, cpu)};
    const auto fits = [&](const CoreGroup& group) { return IsSameKind(group, one); };
    auto group = std::ranges::find_if(groups, fits);
    if (group == groups.end()) {
      DropUnsoundCaches(one, cpu_dir);
      group = std::ranges::find_if(groups, fits);
    }
    if (group == groups.end()) {
      groups.push_back(std::move(one));
      continue;
    }
    ++group->cores;
    group->cpus.insert(core.cpus.begin(), core.cpus.end());
    group->mhz = std::max(group->mhz, one.mhz);
  }
  // Without cpufreq, the fast cores are those with SMT or the larger first cache.
  std::ranges::stable_sort(groups, std::greater(), [](const CoreGroup& group) {
    return std::tuple(group.mhz, group.cpus.size() > group.cores, group.caches[0]);
  });
  std::vector<v1::CoreKind> kinds;
  std::ranges::transform(groups, std::back_inserter(kinds), KindOfGroup);
  return kinds;
}

}  // namespace lsxpu
