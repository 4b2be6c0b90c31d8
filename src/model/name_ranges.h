#pragma once

#include <string>
#include <vector>

namespace lsxpu {

// "cuda:0-2,5, 0000:9e:00.0", in the order in which the kinds first occur.
std::string FoldDeviceNames(const std::vector<std::string>& names);

}  // namespace lsxpu
