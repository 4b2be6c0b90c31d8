#pragma once

#include <vector>

#include "analysis/check.h"
#include "options.h"

namespace lsxpu {

// Those of each --file. Throws Error.
std::vector<Requirement> ReadRequirementFiles(const Options& options);

}  // namespace lsxpu
