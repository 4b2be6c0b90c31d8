#include "gpu_choice.h"

#include <fmt/format.h>

#include "analysis/pick.h"
#include "model/environment.h"
#include "model/error.h"
#include "model/printable.h"
#include "model/strings.h"

namespace lsxpu {

GpuChoice::GpuChoice(const std::vector<std::string>& selectors, const Options& options,
                     const std::string& condition)
    : selection_(selectors, options.where, !options.all) {
  selection_.Narrow(condition);
  if (!options.count) return;
  count_ = ParseInteger<size_t>(*options.count);
  if (count_.value_or(0) == 0)
    throw Error("-n: " + Quoted(*options.count) + " is no number of GPUs", "give 1 or more");
}

GpuChoice::Result GpuChoice::Choose(const v1::Host& host) const {
  const Selected selected = selection_.Apply(host);
  const size_t found = selected.devices.size();
  const size_t wanted = count_.value_or(1);
  if (!count_ && found > 0 && !selected.unmatched.empty()) {
    return {.found = Truth::kFalse, .why_not = selected.unmatched.front() + " is no usable GPU"};
  }
  // Enough GPUs that are sure to do leave no question, while "all of them" needs to know all.
  if (found >= wanted && (count_ || selected.certain())) {
    return {.gpus = PickGpus(host, selected.devices, count_.value_or(found))};
  }
  if (!selected.certain() && (selected.probe_failed || found + selected.doubts.size() >= wanted)) {
    const std::string why = selected.doubts.empty() ? "a probe failed"
                                                    : selected.doubts[0].device->name() + ": " +
                                                          selected.doubts[0].text;
    return {.found = Truth::kUnknown, .why_not = "cannot tell which GPUs to use: " + why};
  }
  std::string why = count_ ? fmt::format("wanted {}, found {}", Counted(wanted, "GPU"), found)
                           : "no usable GPU is selected";
  for (const v1::Device& device : host.devices()) {
    if (!IsGpu(device) || IsUsable(device) == Truth::kTrue) continue;
    why += "; " + device.name() + " is " + DescribeState(device);
    break;
  }
  return {.found = Truth::kFalse, .why_not = why};
}

Variables MaskFor(const v1::Host& host, const Devices& gpus) {
  return VisibilityFor(host, gpus, [](const char* name) { return GetEnv(name).has_value(); });
}

}  // namespace lsxpu
