#include "analysis/topo.h"

#include "commands/commands.h"
#include "io/dot.h"
#include "io/text/topology.h"
#include "model/printable.h"
#include "query/selection.h"
#include "source.h"

namespace lsxpu {

Truth RunTopo(const Options& options, Console& console) {
  const Selection selection(options.arguments, options.where, false);
  const Kinds kinds = selection.kinds() | Kinds{v1::DEVICE_TYPE_CPU};
  const Format format = options.format.value_or(Format::kText);
  const TextStyle style = Console::Style(options);
  Source source(options, console);
  ReportWriter writer = console.WriterFor(*v1::TopoReport::descriptor(), options);
  bool any = false;
  bool probe_failed = false;
  source.ForEachHost(kinds, [&](const v1::Host& host) {
    const Selected selected = selection.Apply(host);
    any = any || !selected.devices.empty();
    probe_failed = probe_failed || HasFailedProbe(host, kinds);
    const v1::HostTopology topology = TopologyOf(host, selected.devices);
    if (format == Format::kDot) {
      console.Write(TopologyDot(topology));
    } else if (format != Format::kText) {
      writer.Add(topology);
    } else if (source.fleet()) {
      console.Write(style.Paint(Printable(host.name()), Tone::kBold) + "\n" +
                    TopologyText(topology, style) + "\n");
    } else {
      console.Write(TopologyText(topology, style));
    }
  });
  if (format != Format::kText && format != Format::kDot) {
    v1::TopoReport rest;
    *rest.mutable_problems() = source.problems();
    writer.Finish(rest);
  }
  if (probe_failed) return Truth::kUnknown;
  if (any || (options.arguments.empty() && options.where.empty())) return Truth::kTrue;
  console.Note("no device is selected");
  return Truth::kFalse;
}

}  // namespace lsxpu
