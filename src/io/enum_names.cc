#include "io/enum_names.h"

#include "model/strings.h"

namespace lsxpu {
namespace {

// Every enum starts with PREFIX_UNSPECIFIED.
std::string_view EnumPrefix(const google::protobuf::EnumDescriptor& type) {
  const std::string_view first = type.value(0)->name();
  return first.substr(0, first.rfind('_') + 1);
}

}  // namespace

std::string ShortName(const google::protobuf::EnumDescriptor& type, int number) {
  const auto* value = type.FindValueByNumber(number);
  if (value == nullptr || number == 0) return "";
  std::string_view name = value->name();
  ConsumePrefix(name, EnumPrefix(type));
  return Lower(name);
}

const google::protobuf::EnumValueDescriptor* FindEnumValue(
    const google::protobuf::EnumDescriptor& type, const std::string& name) {
  const auto* value = type.FindValueByName(std::string(EnumPrefix(type)) + Upper(name));
  return value != nullptr ? value : type.FindValueByName(name);
}

}  // namespace lsxpu
