#include "software/fits/rule.h"

#include <fmt/format.h>

#include <map>

#include "model/strings.h"

namespace lsxpu {

RunCounts CountModules(const ModuleCounts& modules,
                       const std::function<Runs(const Module&)>& judge) {
  RunCounts counts;
  for (const auto& [module, count] : modules) counts[judge(module)] += count;
  return counts;
}

v1::Fit FitOfCounts(RunCounts counts) {
  uint64_t total = 0;
  for (const auto& [runs, count] : counts) total += count;
  v1::Fit fit;
  fit.set_modules(total);
  fit.set_native(counts[Runs::kNatively]);
  fit.set_jit(counts[Runs::kByJit]);
  fit.set_unknown(counts[Runs::kMaybe]);

  // A library has modules for each generation, and picks among them. One whose kernels for this
  // GPU were dropped still has a few helpers that run.
  constexpr uint64_t kOneIn = 50;
  const uint64_t run = fit.native() + fit.jit();
  fit.set_verdict(run * kOneIn >= total ? v1::VERDICT_PASS : v1::VERDICT_UNKNOWN);
  if (counts[Runs::kNo] == total) fit.set_verdict(v1::VERDICT_FAIL);

  std::string message =
      fmt::format("{} of {} run{}", run, Counted(total, "module"), total == 1 ? "s" : "");
  if (run > 0 && fit.jit() == 0) message += " natively";
  if (fit.jit() > 0)
    message += fit.native() == 0 ? " by JIT" : fmt::format(", {} of them by JIT", fit.jit());
  if (fit.unknown() > 0) message += fmt::format(", and {} may", fit.unknown());
  if (run > 0 && fit.verdict() == v1::VERDICT_UNKNOWN) message += ", which is under 2%";
  fit.set_message(message);
  return fit;
}

}  // namespace lsxpu
