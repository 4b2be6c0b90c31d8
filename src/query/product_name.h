#pragma once

#include <string_view>

#include "model/truth.h"

namespace lsxpu {

// Whether `wanted` is a way to write the product `name`, both in lower case: its number, with any
// of its other words. "NVIDIA A100" and "A100 80GB" both name an "NVIDIA A100-SXM4-80GB". It is
// unknown if the name can neither confirm a word nor rule it out, as with "T4 16GB".
Truth NamesProduct(std::string_view wanted, std::string_view name);

}  // namespace lsxpu
