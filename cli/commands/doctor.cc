#include "analysis/doctor.h"

#include "analysis/finding.h"
#include "commands/commands.h"
#include "query/selection.h"
#include "verdict_writer.h"

namespace lsxpu {

Truth RunDoctor(const Options& options, Console& console) {
  const Selection selection(options.arguments, options.where, false);
  const Kinds kinds = selection.kinds() & Kinds::Gpus();
  Source source(options, console);
  source.KeepQuiet();
  VerdictWriter<v1::DoctorReport> writer("lsxpu doctor", options, source, console);
  source.ForEachHost(kinds, [&](const v1::Host& host) {
    Selected selected = selection.Apply(host);
    for (const Selected::Remark& doubt : selected.doubts) selected.devices.push_back(doubt.device);
    std::vector<v1::Finding> findings = Examine(host, selected.devices, kinds);
    // A broken GPU has no ordinal, so `doctor cuda:0` must not pass for want of a patient.
    const bool narrowed = !options.arguments.empty() || !options.where.empty();
    if (narrowed && (selected.devices.empty() || !selected.unmatched.empty()) &&
        !selected.probe_failed) {
      std::erase_if(findings, [](const v1::Finding& finding) { return finding.id() == "no_gpu"; });
      findings.push_back(MakeFinding("nothing_selected", v1::SEVERITY_FAILURE,
                                     selected.unmatched.empty()
                                         ? "no device is selected"
                                         : "no device is " + selected.unmatched.front(),
                                     "Run doctor without a selection to see every GPU."));
      findings.back().set_host(host.name());
    }
    writer.Add(host, findings, IsHealthy(findings));
  });
  return writer.Finish();
}

}  // namespace lsxpu
