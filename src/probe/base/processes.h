#pragma once

#include "probe/base/backend.h"

namespace lsxpu {

// For a back end. Until DescribeUse, a process names its device by place.
void AddProcesses(const Sighting& sighting, const v1::Device& device, v1::Host& host);

// Once the devices have their names: who is on each, and whether it is locked or idle.
// The drivers of `with_own_pids` number processes as this one does.
void DescribeUse(const Site& site, Kinds with_own_pids, v1::Host& host);

}  // namespace lsxpu
