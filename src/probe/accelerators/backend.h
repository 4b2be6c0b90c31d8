#pragma once

#include <memory>

#include "probe/base/backend.h"

namespace lsxpu {

std::unique_ptr<Backend> MakeAcceleratorBackend(const Site& site);

}  // namespace lsxpu
