#include "analysis/likeness.h"

#include <algorithm>
#include <cmath>

#include "model/strings.h"

namespace lsxpu {

bool IsComparedPerDevice(const Field& field) {
  return field.info->class_() != v1::FieldInfo::VOLATILE && field.type != FieldType::kMap &&
         field.name != "host" && field.key != "kernel";
}

bool IsHostRam(const Field& field, const v1::Device& device) {
  const int number = field.descriptor->number();
  return (number == v1::Device::kMemorySizeFieldNumber ||
          number == v1::Device::kGttMemoryFieldNumber) &&
         (device.type() == v1::DEVICE_TYPE_CPU || device.integrated());
}

bool IsSameRam(double a, double b) { return std::abs(a - b) <= 0.01 * std::max(a, b); }

std::optional<std::string> DescribeListChange(const Value& before, const Value& after) {
  const auto* old_list = std::get_if<List>(&before);
  const auto* new_list = std::get_if<List>(&after);
  if (old_list == nullptr || new_list == nullptr) return std::nullopt;
  List parts;
  const auto add = [&](const std::string& verb, List only, const List& others) {
    std::erase_if(only,
                  [&](const std::string& item) { return std::ranges::count(others, item) > 0; });
    if (!only.empty()) parts.push_back(verb + Join(only, " "));
  };
  add("lacks ", *old_list, *new_list);
  add("adds ", *new_list, *old_list);
  return parts.empty() ? "is in another order" : Join(parts, ", ");
}

}  // namespace lsxpu
