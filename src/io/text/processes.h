#pragma once

#include <vector>

#include "io/text/style.h"
#include "lsxpu/v1/inventory.pb.h"

namespace lsxpu {

std::string ProcessesText(const std::vector<v1::Process>& processes, const TextStyle& style);

}  // namespace lsxpu
