#include "analysis/fits/fits.h"

#include <string>
#include <vector>

#include "commands/commands.h"
#include "io/gpu_code/code_finder.h"
#include "model/error.h"
#include "model/printable.h"
#include "source.h"
#include "verdict_writer.h"

namespace lsxpu {
namespace {

std::vector<CodeSet> ReadCodeSets(const std::vector<std::string>& paths, Source& source,
                                  Console& console) {
  std::vector<CodeSet> sets;
  std::vector<std::string> without;
  size_t files = 0;
  for (const std::string& path : paths) {
    CodeSet set = FindGpuCode(path, [&] { console.ShowProgress(++files, "file"); });
    for (const Omission& omission : set.left_out) source.LeaveOut(omission);
    set.files.empty() ? without.push_back(path) : sets.push_back(std::move(set));
  }
  if (sets.empty()) {
    throw Error(
        "no GPU code in " + (paths.size() == 1 ? Printable(paths.front()) : "any of these paths"),
        "name the libraries that hold the kernels, or their folder; unpack a wheel or a package "
        "first");
  }
  for (const std::string& path : without) {
    if (HasPackedName(path))
      throw Error(Printable(path) + " is packed, so its code cannot be judged", "unpack it first");
    source.LeaveOut({Printable(path), "it has no GPU code"});
  }
  return sets;
}

}  // namespace

Truth RunFits(const Options& options, Console& console) {
  Selection selection(options.on.empty() ? List{"gpu"} : options.on, options.where,
                      Selection::UsableUnless(options.all));
  selection.Narrow("gpu");
  Source source(options, console);

  VerdictWriter<v1::FitReport, v1::Fit> writer("lsxpu fits", options, source, console);
  Fits fits(ReadCodeSets(options.arguments, source, console));
  source.ForEachHost(selection.needs() | Needs{.topics = Fits::kTopics}, [&](const v1::Host& host) {
    const Selected selected = selection.Apply(host);
    writer.Add(host, fits.OnHost(host, selected));
  });
  for (const std::string& path : fits.passed_over())
    source.LeaveOut({path, "it has only the other vendor's code"});
  return writer.Finish();
}

}  // namespace lsxpu
