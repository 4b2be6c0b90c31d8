#include "convert/archs.h"

#include <fmt/format.h>

#include <cmath>

#include "model/strings.h"
#include "model/units.h"

namespace lsxpu {

bool ArchList::Add(const v1::Device& gpu) {
  if (style_ == Style::kHip) {
    std::string_view digits = gpu.architecture();
    const auto number =
        ConsumePrefix(digits, "gfx") ? ParseInteger<unsigned>(digits, 16) : std::nullopt;
    if (number) names_[*number] = gpu.architecture();
    return number.has_value();
  }
  const bool known = gpu.compute_capability() >= 1 && gpu.compute_capability() < 1000;
  if (!known) return false;
  const auto tenths = static_cast<unsigned>(Round(gpu.compute_capability() * 10));
  names_[tenths] = style_ == Style::kTorch ? fmt::format("{}.{}", tenths / 10, tenths % 10)
                                           : std::to_string(tenths);
  return true;
}

std::string ArchList::ToString() const {
  std::vector<std::string> names;
  for (const auto& [number, name] : names_) names.push_back(name);
  return Join(names, ";") + "\n";
}

}  // namespace lsxpu
