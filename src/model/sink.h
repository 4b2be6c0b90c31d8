#pragma once

#include <functional>
#include <string_view>

namespace lsxpu {

// Takes output as it is made.
using Sink = std::function<void(std::string_view)>;

}  // namespace lsxpu
