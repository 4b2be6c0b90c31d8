#pragma once

#include <string>

namespace lsxpu {

// lsxpu(1), in troff.
std::string ManualPage();

}  // namespace lsxpu
