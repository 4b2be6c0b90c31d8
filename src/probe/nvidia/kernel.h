#pragma once

#include "probe/base/pool.h"
#include "probe/base/sys_dir.h"

namespace lsxpu {

// Whether the machine has NVIDIA's driver, even with no card on PCI: WSL2, Jetson, a sandbox.
bool HasNvidiaDriverSign(const SysDir& root);

// What the kernel module tells without any library: its version, its cards, and whether their
// device nodes may be opened. `common` also gets the host's RAM, for GPUs that share it.
void ProbeNvidiaKernel(const SysDir& root, Reporter& reporter);

}  // namespace lsxpu
