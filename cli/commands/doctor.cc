#include "analysis/health/doctor.h"

#include "commands/commands.h"
#include "model/printable.h"
#include "requirement_files.h"
#include "source.h"
#include "verdict_writer.h"

namespace lsxpu {
namespace {

v1::Severity FailingSeverity(const Options& options) {
  if (options.fail_on == "warning") return v1::SEVERITY_WARNING;
  if (options.fail_on.value_or("failure") == "failure") return v1::SEVERITY_FAILURE;
  throw Error("--fail-on: unknown level " + Quoted(options.fail_on.value_or("")),
              "choose warning or failure");
}

}  // namespace

Truth RunDoctor(const Options& options, Console& console) {
  const Doctor doctor(options.arguments, options.where, ReadRequirementFiles(options));
  const v1::Severity fail_on = FailingSeverity(options);
  Source source(options, console);
  source.KeepQuiet();
  VerdictWriter<v1::DoctorReport, v1::Finding> writer("lsxpu doctor", options, source, console);
  writer.FailOn(fail_on);
  source.ForEachHost(doctor.needs(), [&](const v1::Host& host) {
    const std::vector<v1::Finding> findings = doctor.Examine(host);
    writer.Add(host, findings, IsHealthy(findings, fail_on));
  });
  return writer.Finish();
}

}  // namespace lsxpu
