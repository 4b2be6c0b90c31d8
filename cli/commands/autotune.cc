#include "analysis/autotune.h"

#include <unistd.h>

#include "analysis/tuned_device.h"
#include "commands/commands.h"
#include "io/autotune_file.h"
#include "io/input.h"
#include "io/message_reader.h"
#include "io/text/operations.h"
#include "query/selection.h"
#include "verdict_writer.h"

namespace lsxpu {
namespace {

AutotuneFile ReadAutotuneFile(const Options& options, Console& console) {
  Input input(options.arguments.front(), STDIN_FILENO);
  const Format format = input.FormatOr(InputFormatOf(options));
  AutotuneFile file =
      AutotuneFile::Parse(input.TakeAll(kMaxMessageSize), format, input.name(), options.message);
  if (file.newer) console.Warn(NewerWarning(input.name(), *file.newer));
  return file;
}

v1::Coverage Uncompared(const v1::Host& host, const v1::Device* device, Truth truth,
                        const std::string& why) {
  v1::Coverage coverage;
  coverage.set_host(host.name());
  if (device != nullptr) coverage.set_device(device->name());
  coverage.set_verdict(VerdictOf(truth));
  coverage.add_mismatches(why);
  return coverage;
}

}  // namespace

Truth RunAutotuneShow(const Options& options, Console& console) {
  ReportWriter writer = console.WriterFor(*v1::AutotuneReport::descriptor(), options);
  const AutotuneFile file = ReadAutotuneFile(options, console);
  std::vector<v1::TunedOperation> operations = SummariseCache(file.cache);
  for (const xla::AutotuningLog& log : file.logs.logs())
    operations.push_back(SummariseLog(log, operations.size()));
  if (options.format.value_or(Format::kText) == Format::kText) {
    console.Write(OperationsText(operations, Console::Style(options)));
    return Truth::kTrue;
  }
  for (const v1::TunedOperation& operation : operations) writer.Add(operation);
  v1::AutotuneReport rest;
  rest.set_message(file.message);
  writer.Finish(rest);
  return Truth::kTrue;
}

Truth RunAutotuneVerify(const Options& options, Console& console) {
  Selection selection({options.arguments.begin() + 1, options.arguments.end()}, options.where,
                      !options.all);
  selection.Narrow("gpu");
  Source source(options, console);
  const AutotuneFile file = ReadAutotuneFile(options, console);
  const std::vector<TunedDevice> tuned = TunedDevicesOf(file.logs, file.cache);

  VerdictWriter<v1::VerifyReport> writer("lsxpu autotune verify", options, source, console);
  source.ForEachHost(selection.kinds(), [&](const v1::Host& host) {
    const Selected selected = selection.Apply(host);
    std::vector<v1::Coverage> results;
    for (const v1::Device* gpu : selected.devices) results.push_back(CoverageOf(*gpu, tuned));
    for (const auto& [device, why] : selected.doubts)
      results.push_back(Uncompared(host, device, Truth::kUnknown, why));
    if (selected.probe_failed)
      results.push_back(Uncompared(host, nullptr, Truth::kUnknown, "a probe failed"));
    if (results.empty())
      results.push_back(Uncompared(host, nullptr, Truth::kFalse, "no usable GPU is selected"));
    Truth covered = Truth::kTrue;
    for (const v1::Coverage& result : results) covered = And(covered, TruthOf(result.verdict()));
    writer.Add(host, results, covered);
  });
  return writer.Finish();
}

}  // namespace lsxpu
