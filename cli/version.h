#pragma once

#include <string_view>

namespace lsxpu {

std::string_view Release();
// Empty for a build that did not come from a git checkout.
std::string_view Commit();

}  // namespace lsxpu
