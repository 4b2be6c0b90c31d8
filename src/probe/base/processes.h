#pragma once

#include "probe/base/backend.h"

namespace lsxpu {

// For a back end. `own_pids` says that its driver numbers processes as this one does.
void AddProcesses(const Sighting& sighting, const v1::Device& device, bool own_pids,
                  v1::Host& host);

// Once the devices have their names: who is on each, and whether it is locked or idle.
void DescribeUse(const Site& site, v1::Host& host);

}  // namespace lsxpu
