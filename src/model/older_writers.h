// What the writer of a snapshot did not know.
#pragma once

#include "lsxpu/v1/inventory.pb.h"
#include "model/field.h"

namespace lsxpu {

// The highest number among the fields of Device in this release.
unsigned NewestField();

// Brings a loaded host to the form that the probes of this release give it. Nothing that its writer
// did not read becomes known.
void SettleOlderWriter(v1::Host& host);

// For a host that is settled: whether its writer knew the field, and looked for the kind.
bool WriterKnew(const v1::Host& host, const Field& field);
bool WriterKnew(const v1::Host& host, v1::Kind kind);

}  // namespace lsxpu
