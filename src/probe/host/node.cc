#include "probe/host/node.h"

#include "model/fields.h"
#include "model/inventory.h"
#include "model/vendors.h"
#include "probe/host/hardware_errors.h"
#include "probe/host/settings.h"

namespace lsxpu {
namespace {

constexpr const char* kNodeProbe = "node";

}  // namespace

NodeProbe::NodeProbe(ProbePool& pool) : probe_(pool.Add(kNodeProbe, GpuKinds())) {}

void NodeProbe::Start() {
  probe_.Start([](const SysDir& root, Reporter& reporter) {
    ReadHostSettings(root, *reporter.observations().mutable_host());
    reporter.Publish();
    ReadHardwareErrors(root, *reporter.observations().mutable_host());
  });
}

void NodeProbe::AddTo(v1::Host& host) {
  if (!probe_.started()) return;
  const Observations observations = probe_.Wait(Probe::Role::kDescribes, host);
  host.MergeFrom(observations.host());
  if (!IsFailure(observations.outcome())) return;
  for (const Field* field : host_field::All()) {
    const Reading reading = Read(*field, host);
    if (field->topic == v1::TOPIC_NODE && reading.how == Known::kNotRead && reading.reason.empty())
      MarkGap(host, *field, GapOfProbe(kNodeProbe, observations));
  }
}

}  // namespace lsxpu
