#include "analysis/gpu_choice.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/health/examination.h"
#include "analysis/pick.h"
#include "model/error.h"
#include "model/printable.h"
#include "model/reading.h"
#include "model/strings.h"

namespace lsxpu {
namespace {

std::vector<std::string> WarnOfFailed(const v1::Host& host, const Devices& gpus) {
  std::vector<std::string> warnings;
  Examination health(host);
  for (const v1::Device* gpu : gpus) {
    if (gpu->exclusively_held())
      warnings.push_back(gpu->name() + " is in exclusive mode, and another process has it");
    for (const v1::Finding& finding : health.Of(*gpu).findings) {
      if (finding.severity() == v1::SEVERITY_FAILURE)
        warnings.push_back(gpu->name() + " is unhealthy: " + finding.message());
    }
  }
  return warnings;
}

// A driver that gives a process only one MIG device gives it any one that a mask names.
void AddReachableAlone(std::optional<size_t> count, Selected& selected) {
  Devices reachable = selected.unusable;
  std::erase_if(reachable, [](const v1::Device* gpu) {
    return gpu->state_cause() != v1::CAUSE_MIG_NOT_ENUMERATED;
  });
  const bool only_choice =
      !count && selected.devices.empty() && reachable.size() == 1 && selected.unmatched.size() <= 1;
  if (only_choice) selected.unmatched.clear();
  if (only_choice || count == 1U)
    std::ranges::copy(reachable, std::back_inserter(selected.devices));
}

}  // namespace

GpuChoice::GpuChoice(const std::vector<std::string>& selectors,
                     const std::vector<std::string>& conditions, Wish wish)
    : selection_(selectors, conditions, Selection::UsableUnless(wish.all)), wish_(std::move(wish)) {
  selection_.Narrow(wish_.condition);
  if (wish_.unlocked && wish_.count) selection_.Narrow("not locked");
  if (wish_.hands_out) selection_.RequireUsable();
  const std::optional<std::string>& count = wish_.count;
  if (!count) return;
  count_ = ParseInteger<size_t>(*count);
  if (count_.value_or(0) == 0)
    throw Error("-n: " + Quoted(*count) + " is no number of GPUs", "give 1 or more");
}

Needs GpuChoice::needs() const {
  Needs needs = selection_.needs();
  needs.topics |= TopicsOf(wish_.required);
  if (count_ || wish_.hands_out) needs.topics |= field::kHealthy.topics;
  if (count_) needs.topics |= field::kMemoryFree.topics;
  if (count_ || wish_.unlocked) needs.topics |= field::kLocked.topics;
  if (count_ > 1U) needs.topics |= {v1::TOPIC_PEERS};
  return needs;
}

GpuChoice::Result GpuChoice::Choose(const v1::Host& host) const {
  Selected selected = selection_.Apply(host);
  if (wish_.hands_out) AddReachableAlone(count_, selected);
  if (wish_.unlocked && !count_ && !selected.ruled_out.empty())
    return {{Truth::kFalse, selected.ruled_out.front()->name() + " does not fit --where"}};
  Result result = {.found = Judge(selected, {.count = count_})};
  if (result.found.truth == Truth::kUnknown)
    result.found.reason.insert(0, "cannot tell which GPUs to use: ");
  if (result.found.truth == Truth::kFalse && wish_.unlocked)
    result.found.reason +=
        fmt::format("; {} locked", std::ranges::count_if(host.devices(), &v1::Device::locked));
  if (result.found.truth != Truth::kTrue) return result;
  result.gpus = PickGpus(host, selected.devices, count_.value_or(selected.devices.size()));
  for (const v1::Device* gpu : result.gpus) {
    if (wish_.unlocked && gpu->locked()) return {{Truth::kFalse, gpu->name() + " is locked"}};
    for (const Field* field : wish_.required) {
      if (!Read(*field, *gpu).known())
        return {{Truth::kUnknown, gpu->name() + ": " + DescribeGap(*field, *gpu)}};
    }
  }
  if (wish_.hands_out) result.warnings = WarnOfFailed(host, result.gpus);
  return result;
}

}  // namespace lsxpu
