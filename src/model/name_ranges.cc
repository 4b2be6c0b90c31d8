#include "model/name_ranges.h"

#include <map>

#include "model/cpu_list.h"
#include "model/strings.h"

namespace lsxpu {

std::string FoldDeviceNames(const std::vector<std::string>& names) {
  std::vector<std::string> parts;
  std::map<std::string, CpuSet> numbers;
  for (const std::string& name : names) {
    const auto pieces = Split(name, ':');
    const auto number = pieces.size() == 2 ? ParseInteger<uint16_t>(pieces[1]) : std::nullopt;
    const std::string prefix = number ? std::string(pieces[0]) + ":" : name;
    if (!numbers.contains(prefix)) parts.push_back(prefix);
    CpuSet& of_prefix = numbers[prefix];
    if (number) of_prefix.insert(*number);
  }
  for (std::string& part : parts) part += FormatCpuList(numbers.at(part));
  return Join(parts, ", ");
}

}  // namespace lsxpu
