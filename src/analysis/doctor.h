#pragma once

#include <vector>

#include "lsxpu/v1/reports.pb.h"
#include "model/inventory.h"

namespace lsxpu {

// For each of `devices`, why it cannot be used and how healthy it is; then what concerns the
// host's probes and settings for `kinds`.
std::vector<v1::Finding> Examine(const v1::Host& host, const Devices& devices, Kinds kinds);

// Only a failure is a no.
Truth IsHealthy(const std::vector<v1::Finding>& findings);

}  // namespace lsxpu
