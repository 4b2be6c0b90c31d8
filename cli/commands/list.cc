// list, props and filter: one walk, with different rules for what is shown and what counts as no.
#include "commands/commands.h"
#include "device_writer.h"
#include "query/selection.h"
#include "source.h"
#include "tensorflow/core/protobuf/device_filters.pb.h"

namespace lsxpu {
namespace {

enum class Listing { kList, kProps, kFilter };

template <typename Message>
TaskView ReadView(const std::string& path, TaskView (*make)(const Message&, const TfName&),
                  const Options& options, const Source& source, Console& console) {
  Message message;
  ReadMessageFile(path, options, console, message);
  try {
    return make(message, source.task());
  } catch (const Error& error) {
    throw error.In(path);
  }
}

Selection SelectionFor(Listing listing, const Options& options, const Source& source,
                       Console& console) {
  Selection selection(options.arguments, options.where,
                      (listing == Listing::kFilter || options.as) && !options.all);
  if (options.as == "autotuning") selection.Narrow("gpu");
  if (options.job_filters && options.cluster_filters)
    throw Error("--job-filters and --cluster-filters exclude each other");
  if (options.job_filters)
    selection.Narrow(ReadView(*options.job_filters, TaskView::OfJob, options, source, console));
  if (options.cluster_filters) {
    selection.Narrow(
        ReadView(*options.cluster_filters, TaskView::OfCluster, options, source, console));
  }
  for (const std::string& warning : selection.Warnings()) console.Warn(warning);
  return selection;
}

Truth RunListing(Listing listing, const Options& options, Console& console) {
  Source source(options, console);
  const Selection selection = SelectionFor(listing, options, source, console);
  const auto writer = options.as
                          ? MakeUpstreamWriter(options, source, console)
                          : MakeRecordWriter(options, listing == Listing::kProps, source, console);
  Kinds kinds = selection.kinds();
  // TensorFlow's numbers for AMD GPUs follow those for NVIDIA's.
  if (options.as && kinds.Has(v1::DEVICE_TYPE_ROCM)) kinds |= Kinds{v1::DEVICE_TYPE_CUDA};

  bool any = false;
  bool doubted = false;
  bool probe_failed = false;
  std::string nearest_miss;
  source.ForEachHost(kinds, [&](const v1::Host& host) {
    const Selected selected = selection.Apply(host);
    for (const auto& [device, why] : selected.doubts)
      console.Warn(source.Prefix(host) + device->name() + " is left out: " + why);
    if (nearest_miss.empty() && !selected.unusable.empty()) {
      nearest_miss = "; " + source.Prefix(host) + selected.unusable[0]->name() + " is " +
                     DescribeState(*selected.unusable[0]);
    }
    any = any || !selected.devices.empty();
    doubted = doubted || !selected.doubts.empty();
    probe_failed = probe_failed || selected.probe_failed;
    writer->Add(host, selected.devices);
  });
  writer->Finish();

  const bool filtering = listing == Listing::kFilter || options.as == "job-filters";
  const bool needs_one = filtering || listing == Listing::kProps;
  if (probe_failed || (doubted && (filtering || (needs_one && !any)))) return Truth::kUnknown;
  if (!any && options.format.value_or(Format::kText) == Format::kText)
    console.Note("no device is selected" + nearest_miss);
  return TruthOf(any || !needs_one);
}

}  // namespace

Truth RunList(const Options& options, Console& console) {
  return RunListing(Listing::kList, options, console);
}

Truth RunProps(const Options& options, Console& console) {
  return RunListing(Listing::kProps, options, console);
}

Truth RunFilter(const Options& options, Console& console) {
  return RunListing(Listing::kFilter, options, console);
}

}  // namespace lsxpu
