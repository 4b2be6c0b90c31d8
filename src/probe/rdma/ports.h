#pragma once

#include "model/needs.h"
#include "probe/base/reporter.h"
#include "probe/base/sys_dir.h"

namespace lsxpu {

inline constexpr const char* kRdmaCards = "sys/class/infiniband";

// Lists the ports, then reads each card's on its own, since that talks to its firmware.
void ProbePorts(const SysDir& root, Needs needs, Reporter& reporter);

}  // namespace lsxpu
