#include "analysis/gpu_choice.h"

#include <algorithm>

#include "analysis/health/card_health.h"
#include "analysis/pick.h"
#include "model/error.h"
#include "model/printable.h"
#include "model/reading.h"
#include "model/strings.h"

namespace lsxpu {
namespace {

std::vector<std::string> WarnOfFailed(const v1::Host& host, const Devices& gpus) {
  std::vector<std::string> warnings;
  CardHealth health(host);
  for (const v1::Device* gpu : gpus) {
    for (const v1::Finding& finding : health.Of(*gpu).findings) {
      if (finding.severity() == v1::SEVERITY_FAILURE)
        warnings.push_back(gpu->name() + " is unhealthy: " + finding.message());
    }
  }
  return warnings;
}

}  // namespace

GpuChoice::GpuChoice(const std::vector<std::string>& selectors,
                     const std::vector<std::string>& conditions, Wish wish)
    : selection_(selectors, conditions, !wish.all), wish_(std::move(wish)) {
  selection_.Narrow(std::string(wish_.condition));
  if (wish_.hands_out) selection_.RequireUsable();
  const std::optional<std::string>& count = wish_.count;
  if (!count) return;
  count_ = ParseInteger<size_t>(*count);
  if (count_.value_or(0) == 0)
    throw Error("-n: " + Quoted(*count) + " is no number of GPUs", "give 1 or more");
}

Needs GpuChoice::needs() const {
  Needs needs = selection_.needs();
  for (const Field* field : wish_.required) needs.topics |= field->topics;
  if (count_ || wish_.hands_out) needs.topics |= field::kHealthy.topics;
  if (count_) needs.topics |= field::kMemoryFree.topics;
  if (count_ > 1U) needs.topics |= {v1::TOPIC_PEERS};
  return needs;
}

GpuChoice::Result GpuChoice::Choose(const v1::Host& host) const {
  const Selected selected = selection_.Apply(host);
  Result result = {Judge(selected, {.count = count_})};
  if (result.found.truth == Truth::kUnknown)
    result.found.reason.insert(0, "cannot tell which GPUs to use: ");
  if (result.found.truth != Truth::kTrue) return result;
  result.gpus = PickGpus(host, selected.devices, count_.value_or(selected.devices.size()));
  for (const v1::Device* gpu : result.gpus) {
    for (const Field* field : wish_.required) {
      if (!Read(*field, *gpu).known())
        return {{Truth::kUnknown, gpu->name() + ": " + DescribeGap(*field, *gpu)}};
    }
  }
  if (wish_.hands_out) result.warnings = WarnOfFailed(host, result.gpus);
  return result;
}

}  // namespace lsxpu
