#include "analysis/redact.h"
#include "commands/commands.h"
#include "io/output_file.h"
#include "model/inventory.h"
#include "model/printable.h"
#include "model/strings.h"
#include "source.h"

namespace lsxpu {
namespace {

Format SnapshotFormat(const Options& options, bool to_file) {
  if (options.format) return *options.format;
  if (!to_file) return Format::kJson;
  const std::string path = options.output.value_or("");
  if (Lower(path).ends_with(".jsonl")) return Format::kJsonl;
  if (const auto format = FormatOfPath(path)) return *format;
  throw Error("--output: the extension of " + Quoted(path) + " does not tell a format",
              "name it .json, .jsonl, .txtpb or .pb, or give --format");
}

}  // namespace

Truth RunSnapshot(const Options& options, Console& console) {
  const bool to_file = options.output && options.output != "-";
  const Format format = SnapshotFormat(options, to_file);
  Source source(options, console);
  source.KeepAsSaved();
  std::optional<OutputFile> file;
  if (to_file) file.emplace(*options.output);
  const Sink sink =
      file ? [&](std::string_view bytes) { file->Write(bytes); } : console.SinkFor(format);
  // In these two each host is a snapshot of its own, as `cat` would join them.
  const bool host_by_host = format == Format::kJsonl || format == Format::kDelimited;
  ReportWriter writer(v1::Snapshot(), {.format = format, .one_line = true}, sink);

  bool probe_failed = false;
  bool missing = false;
  bool any = false;
  source.ForEachHost(kEverything, [&](v1::Host& host) {
    if (IsMissing(host)) {
      missing = true;
      return;
    }
    any = true;
    probe_failed = probe_failed || FindFailedProbe(host, kAllKinds) != nullptr;
    host.clear_processes();
    if (options.redact) Redact(host);
    SetPortsApart(host);
    if (host_by_host) {
      v1::Snapshot one;
      *one.add_hosts() = host;
      sink(Encode(one, format));
    } else {
      writer.Add(host);
    }
  });
  // A snapshot without a host could not be read, and must replace no good one.
  if (!any) return Truth::kUnknown;
  if (!host_by_host) writer.Finish(v1::Snapshot());
  if (file) file->Commit();
  // Converting a snapshot probes nothing.
  return missing || (probe_failed && options.from.empty()) ? Truth::kUnknown : Truth::kTrue;
}

}  // namespace lsxpu
