#pragma once

#include "probe/base/sys_dir.h"

namespace lsxpu {

// hwloc opens files itself. It waits for ever on a FIFO, follows links out of a sysroot, and makes
// room for any node number. Throws, naming the file, if what hwloc would read holds such a thing.
void RequireSafeForHwloc(const SysDir& root);

}  // namespace lsxpu
