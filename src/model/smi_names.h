#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace lsxpu {

// For the name of a field in nvidia-smi's --query-gpu, a hint that gives ours.
std::optional<std::string> HintForSmiName(std::string_view name);

}  // namespace lsxpu
