#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace lsxpu {

// For the name of a field in nvidia-smi's --query-gpu, a hint that gives ours.
std::optional<std::string> HintForSmiName(std::string_view name);

std::optional<std::string> OurNameForSmiName(std::string_view name);

// nvidia-smi shows both at its top.
inline constexpr const char* kVersionsHint =
    "the CUDA version, such as 12.4, is the field environment.cuda_driver, and the driver's own, "
    "such as 550.54, is driver_version";

}  // namespace lsxpu
