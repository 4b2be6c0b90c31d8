#pragma once

#include <string_view>

namespace lsxpu {

// Whether `wanted` is a way to write the product `name`, both in lower case: its number, with any
// of its other words. "NVIDIA A100" and "A100 80GB" both name an "NVIDIA A100-SXM4-80GB".
bool NamesProduct(std::string_view wanted, std::string_view name);

}  // namespace lsxpu
