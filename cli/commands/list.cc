// list, props and filter: one walk, with different rules for what is shown and what counts as no.
#include "analysis/derived.h"
#include "commands/commands.h"
#include "device_writer.h"
#include "query/judge.h"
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
  Selection selection(
      options.arguments, options.where,
      Selection::UsableUnless(options.all || (listing != Listing::kFilter && !options.as)));
  // Upstream has no word for the newer kinds.
  if (options.as) selection.Narrow(options.all ? "not rdma" : "kind in (cpu, cuda, rocm, other)");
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

// Whoever looks for cards that are not usable wants to see those whose state is open. Their row
// says so.
void ShowUnknownStates(Selected& selected) {
  std::erase_if(selected.doubts, [&](const Selected::Remark& doubt) {
    if (IsUsable(*doubt.device) != Truth::kUnknown) return false;
    selected.devices.push_back(doubt.device);
    return true;
  });
}

Truth RunListing(Listing listing, const Options& options, Console& console) {
  Source source(options, console);
  const Selection selection = SelectionFor(listing, options, source, console);
  if (options.sort && options.as)
    throw Error("--sort orders our own record, and not the messages of --as");
  auto writer = options.as ? MakeUpstreamWriter(options, source, console)
                           : MakeRecordWriter(options, listing == Listing::kProps, source, console);
  if (options.sort) writer = MakeSortedWriter(*options.sort, std::move(writer));
  const bool needs_one = listing != Listing::kList || options.as == "job-filters";
  bool any = false;
  Search search;
  const Needs needs = selection.needs() | Needs{.topics = writer->topics()};
  source.DeriveOnly(selection.needs());
  source.ForEachHost(needs, [&](v1::Host& host) {
    Selected selected = selection.Apply(host);
    search.Add(Judge(selected, {.at_least_one = needs_one, .each_named = false}),
               source.Prefix(host));
    if (listing == Listing::kList && options.format.value_or(Format::kText) == Format::kText &&
        !options.as)
      ShowUnknownStates(selected);
    for (const auto& [device, why] : selected.doubts) source.AddDoubt(host, *device, why);
    any = any || !selected.devices.empty();
    if (!selected.devices.empty()) DeriveFields(needs, host);
    writer->Add(host, selected.devices);
  });
  writer->Finish();
  const Judgement& found = search.result();
  if (!any && found.truth != Truth::kUnknown &&
      options.format.value_or(Format::kText) == Format::kText)
    console.Note(found.reason.empty() ? "no device is selected" : found.reason);
  return found.truth;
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
