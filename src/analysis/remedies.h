#pragma once

#include <string_view>

#include "lsxpu/v1/reports.pb.h"

namespace lsxpu {

// What doctor makes of the cause that stops a device.
struct Prescription {
  v1::Cause cause;
  std::string_view layer;
  v1::Severity severity;
  std::string_view remedy;
};

// A cause that is newer than this release is a failure without a remedy.
Prescription PrescriptionFor(v1::Cause cause);

}  // namespace lsxpu
