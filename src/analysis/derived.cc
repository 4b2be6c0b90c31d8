#include "analysis/derived.h"

#include "analysis/health/doctor.h"
#include "model/fields.h"
#include "model/reading.h"

namespace lsxpu {
namespace {

// Release 1.0 wrote no `kind`, and left out a library that it looked for and did not find.
void UpgradeRecord(const v1::Host& host, v1::Device& device) {
  if (const Vendor& vendor = VendorOnPci(device); vendor.type == device.type())
    device.set_kind(vendor.kind);
  if (device.state() != v1::STATE_USABLE || host.probes().empty() ||
      FindFailedProbe(host, {KindOf(device)}) != nullptr)
    return;
  for (const Field* field : field::All()) {
    if (!field->key.empty() && Read(*field, device).how == Known::kNotRead)
      MarkGap(device, *field, Gap());
  }
}

}  // namespace

void DeriveFields(Needs needs, v1::Host& host) {
  for (v1::Device& device : *host.mutable_devices()) {
    if (!device.has_kind()) UpgradeRecord(host, device);
    device.set_kind(KindOf(device));
  }
  if ((field::kHealthy.topics - needs.topics).empty()) DeriveHealthy(host);
}

}  // namespace lsxpu
