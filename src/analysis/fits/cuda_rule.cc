#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "analysis/fits/rule.h"
#include "model/strings.h"

namespace lsxpu {
namespace {

using Form = CodeEntry::Form;

bool IsTegra(unsigned sm) {
  return std::ranges::count(std::array{53U, 62U, 72U, 87U, 88U, 101U, 110U}, sm) > 0;
}

// CUDA 13 gave Thor a new number.
unsigned Renamed(unsigned sm) { return sm == 101 ? 110 : sm; }

// With a driver that is new enough.
Runs RunsOnChip(const CodeEntry& entry, unsigned sm) {
  const bool same = Renamed(entry.sm) == Renamed(sm);
  const bool in_family = entry.sm / 10 == sm / 10 && entry.sm < sm && entry.suffix != 'a';
  if (entry.form == Form::kNative) {
    if (same) return Runs::kNatively;
    if (!in_family || IsTegra(entry.sm)) return Runs::kNo;
    // NVIDIA's linker refuses this, and PyTorch allows it.
    return IsTegra(sm) ? Runs::kMaybe : Runs::kNatively;
  }
  if (!same && !in_family && (entry.suffix != 0 || entry.sm > sm)) return Runs::kNo;
  return entry.form == Form::kPtx ? Runs::kByJit : Runs::kMaybe;
}

unsigned DriverFor(const CodeEntry& entry, const GpuCode& code) {
  return std::max(entry.least_driver, 10 * code.cuda_major);
}

std::string CudaVersionText(unsigned tenths) {
  return fmt::format("{}.{}", tenths / 10, tenths % 10);
}

std::string TargetName(const CodeEntry& entry) {
  const std::map<Form, std::string_view> prefixes = {
      {Form::kNative, "sm"}, {Form::kPtx, "compute"}, {Form::kOpaque, "lto"}};
  return fmt::format("{}_{}{}", prefixes.at(entry.form), entry.sm,
                     entry.suffix != 0 ? std::string(1, entry.suffix) : "");
}

// "sm_80, sm_90a, and no PTX".
std::string ListTargets(const GpuCode& code, v1::Fit& fit) {
  std::set<CodeEntry> targets;
  for (const auto& [module, count] : code.cuda) {
    for (const CodeEntry& entry : module) targets.insert({entry.form, entry.sm, entry.suffix});
  }
  std::vector<std::string> names;
  for (const CodeEntry& entry : targets) fit.add_targets(names.emplace_back(TargetName(entry)));
  return Join(names, ", ") +
         (std::ranges::count(targets, Form::kPtx, &CodeEntry::form) > 0 ? "" : ", and no PTX");
}

std::string BuildFor(unsigned sm) {
  static const std::map<unsigned, std::string_view> kToolkits = {
      {35, "11 or earlier"},  {37, "11 or earlier"},  {80, "11.0 or later"},
      {86, "11.1 or later"},  {87, "11.4 or later"},  {88, "13.0 or later"},
      {89, "11.8 or later"},  {90, "11.8 or later"},  {100, "12.8 or later"},
      {101, "12.8 or later"}, {103, "12.9 or later"}, {110, "13.0 or later"},
      {120, "12.8 or later"}, {121, "12.9 or later"}};
  const std::string build = fmt::format("install a build for sm_{}", sm);
  if (sm >= 50 && sm < 75) return build + ", which needs CUDA 12 or earlier";
  return kToolkits.contains(sm) ? fmt::format("{}, which needs CUDA {}", build, kToolkits.at(sm))
                                : build;
}

void ExplainCuda(const GpuCode& code, const CodeTarget& gpu, unsigned sm, const std::string& has,
                 v1::Fit& fit) {
  // The oldest driver that would load more than this one does.
  std::optional<unsigned> wanted;
  for (const auto& [module, count] : code.cuda) {
    for (const CodeEntry& entry : module) {
      const unsigned needed = DriverFor(entry, code);
      if (RunsOnChip(entry, sm) >= (gpu.jit ? Runs::kByJit : Runs::kNatively) &&
          needed > gpu.driver.value_or(0))
        wanted = std::min(needed, wanted.value_or(needed));
    }
  }
  std::string& message = *fit.mutable_message();
  if (!wanted) {
    message += "; it has " + has + (gpu.jit ? "" : "; CUDA_DISABLE_PTX_JIT=1 forbids JIT");
    fit.set_remedy(BuildFor(sm));
  } else if (!gpu.driver) {
    message += "; it needs a driver for CUDA " + CudaVersionText(*wanted) +
               ", and this one's version is unknown";
  } else {
    message += fmt::format("; it has {}; that needs a driver for CUDA {}, and this one is for {}",
                           has, CudaVersionText(*wanted), CudaVersionText(*gpu.driver));
    // A driver knows the GPUs that it drives, and loads machine code of its whole major.
    fit.set_remedy(
        fmt::format("update the driver, or install a build with machine code for sm_{} that was "
                    "made with CUDA {}.x",
                    sm, *gpu.driver / 10));
  }
}

}  // namespace

v1::Fit FitCuda(const GpuCode& code, const CodeTarget& gpu) {
  std::string_view digits = gpu.architecture;
  const auto sm = ConsumePrefix(digits, "sm_") ? ParseInteger<unsigned>(digits) : std::nullopt;
  const auto judge = [&](const Module& module) {
    Runs best = Runs::kNo;
    for (const CodeEntry& entry : module) {
      if (entry.form == Form::kPtx && !gpu.jit) continue;
      if (!gpu.driver || *gpu.driver >= DriverFor(entry, code))
        best = std::max(best, sm ? RunsOnChip(entry, *sm) : Runs::kMaybe);
    }
    return gpu.driver ? best : std::min(best, Runs::kMaybe);
  };
  v1::Fit fit;
  CountModules(code.cuda, judge, fit);
  const std::string has = ListTargets(code, fit);
  if (!sm) {
    *fit.mutable_message() += "; the GPU's architecture is unknown";
  } else if (fit.verdict() != v1::VERDICT_PASS) {
    ExplainCuda(code, gpu, *sm, has, fit);
  }
  return fit;
}

}  // namespace lsxpu
