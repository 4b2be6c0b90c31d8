#pragma once

#include <cstdint>

#include "model/gpu_code.h"

namespace lsxpu {

// Cubins, fat binaries and bundles in files of their own, among which a program picks.
enum class LooseCode { kRead, kSkip };

// The GPU code in a program, library, object or archive. Any other file has none. Throws Error
// for one that is damaged.
GpuCode ReadGpuCode(int fd, uint64_t size, LooseCode loose);

}  // namespace lsxpu
