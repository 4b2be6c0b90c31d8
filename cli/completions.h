#pragma once

#include <string>

namespace lsxpu {

std::string BashCompletion();
std::string ZshCompletion();
std::string FishCompletion();

}  // namespace lsxpu
