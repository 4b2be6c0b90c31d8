#include "analysis/pick.h"

#include <algorithm>
#include <functional>

#include "analysis/doctor.h"
#include "analysis/health.h"

namespace lsxpu {
namespace {

// Idle cards differ by the few MiB of a display or a monitor, which must not outweigh a link.
constexpr uint64_t kNegligibleMemory = uint64_t{1} << 30U;

// Lower is better.
int CostOfLink(const v1::Host& host, const v1::Device& a, const v1::Device& b) {
  constexpr int kStep = 100;
  // No program uses two vendors at once.
  if (a.type() != b.type()) return 100 * kStep;
  const v1::Link* link = FindLink(host, a, b);
  if (link == nullptr || !link->has_type()) return v1::LINK_TYPE_NUMA_NODE * kStep + kStep / 2;
  const int type =
      IsFabric(link->type()) ? v1::LINK_TYPE_NVLINK : std::clamp<int>(link->type(), 0, 99);
  return type * kStep - static_cast<int>(std::min<uint32_t>(link->count(), kStep - 1));
}

Devices PickByMemoryAndLinks(const v1::Host& host, const Devices& gpus, size_t count) {
  if (count >= gpus.size() || count == 0) return gpus;
  std::vector<uint64_t> free_memory;
  for (const v1::Device* gpu : gpus) free_memory.push_back(gpu->memory_free());
  std::vector<uint64_t> ranked = free_memory;
  std::ranges::sort(ranked, std::greater());
  const uint64_t border = ranked[count - 1];

  std::vector<size_t> certain;
  std::vector<size_t> tied;
  std::vector<std::vector<int>> cost(gpus.size());
  for (size_t i = 0; i < gpus.size(); ++i) {
    const uint64_t gap = std::max(free_memory[i], border) - std::min(free_memory[i], border);
    if (gap <= kNegligibleMemory) {
      tied.push_back(i);
    } else if (free_memory[i] > border) {
      certain.push_back(i);
    }
    for (const v1::Device* other : gpus) cost[i].push_back(CostOfLink(host, *gpus[i], *other));
  }
  std::ranges::stable_sort(tied, std::greater(), [&](size_t i) { return free_memory[i]; });

  // Grows a set greedily from each of the tied GPUs, and keeps the cheapest.
  std::vector<size_t> best;
  int64_t best_total = INT64_MAX;
  for (const size_t seed : tied) {
    std::vector<size_t> chosen = certain;
    std::vector<size_t> rest = tied;
    const auto cost_of_adding = [&](size_t candidate) {
      int64_t sum = 0;
      for (const size_t member : chosen) sum += cost[member][candidate];
      return sum;
    };
    int64_t total = 0;
    for (auto next = std::ranges::find(rest, seed); chosen.size() < count;
         next = std::ranges::min_element(rest, {}, cost_of_adding)) {
      total += cost_of_adding(*next);
      chosen.push_back(*next);
      rest.erase(next);
    }
    if (total < best_total) {
      best_total = total;
      best = std::move(chosen);
    }
  }
  std::ranges::sort(best);
  Devices picked;
  for (const size_t i : best) picked.push_back(gpus[i]);
  return picked;
}

}  // namespace

Devices PickGpus(const v1::Host& host, const Devices& gpus, size_t count) {
  Devices sound = gpus;
  std::erase_if(
      sound, [](const v1::Device* gpu) { return IsHealthy(JudgeHealth(*gpu)) == Truth::kFalse; });
  return PickByMemoryAndLinks(host, sound.size() >= count ? sound : gpus, count);
}

}  // namespace lsxpu
