#include "model/value.h"

#include <algorithm>

#include "model/enum_names.h"
#include "model/strings.h"

namespace lsxpu {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

std::string Summary(const v1::CoreKind& kind) {
  List details = {Counted(kind.num_threads(), "thread")};
  if (kind.has_frequency()) details.push_back(FormatQuantity(kind.frequency(), v1::FieldInfo::MHZ));
  const std::string cores = kind.has_model()
                                ? std::to_string(kind.num_cores()) + " x " + kind.model()
                                : Counted(kind.num_cores(), "core");
  return cores + " (" + Join(details, ", ") + ")";
}

// The device record has one map and one list of messages.
Value RepeatedValue(const Field& field, const v1::Device& device) {
  List list;
  if (field.descriptor->is_map()) {
    for (const auto& [key, version] : device.environment()) {
      if (key == field.key) return version;
      if (field.key.empty()) list.push_back(Join({key, version}, "="));
    }
    std::ranges::sort(list);
  } else if (field.descriptor->message_type() != nullptr) {
    for (const v1::CoreKind& kind : device.core_kinds()) list.push_back(Summary(kind));
  } else {
    const auto* reflection = v1::Device::GetReflection();
    for (int i = 0; i < reflection->FieldSize(device, field.descriptor); ++i) {
      list.push_back(reflection->GetRepeatedString(device, field.descriptor, i));
    }
  }
  return list.empty() ? Value() : Value(std::move(list));
}

}  // namespace

Value ValueOf(const Field& field, const Message& message) {
  const FieldDescriptor* descriptor = field.descriptor;
  if (descriptor->is_repeated()) {
    return RepeatedValue(field, dynamic_cast<const v1::Device&>(message));
  }
  const auto* reflection = message.GetReflection();
  if (!reflection->HasField(message, descriptor)) return {};
  switch (descriptor->type()) {
    case FieldDescriptor::TYPE_BOOL:
      return reflection->GetBool(message, descriptor);
    case FieldDescriptor::TYPE_UINT32:
      return static_cast<double>(reflection->GetUInt32(message, descriptor));
    case FieldDescriptor::TYPE_UINT64:
      return static_cast<double>(reflection->GetUInt64(message, descriptor));
    case FieldDescriptor::TYPE_FIXED64:
      return std::to_string(reflection->GetUInt64(message, descriptor));
    case FieldDescriptor::TYPE_DOUBLE:
      return reflection->GetDouble(message, descriptor);
    case FieldDescriptor::TYPE_ENUM: {
      std::string name =
          ShortName(*descriptor->enum_type(), reflection->GetEnumValue(message, descriptor));
      return name.empty() ? Value() : Value(std::move(name));
    }
    default:
      return reflection->GetString(message, descriptor);
  }
}

bool IsKnownToLack(const Field& field, const v1::Device& device) {
  if (!field.kinds.Has(device.type())) return true;
  if (field.info->known_with().empty()) return false;
  const Value witness = ValueOf(Catalogue::OfDevice().Get(field.info->known_with()), device);
  return !IsAbsent(witness) && witness != Value(NameOf(v1::STATE_UNKNOWN));
}

std::string FormatBare(const Field& field, const Value& value) {
  if (const auto* text = std::get_if<std::string>(&value)) return *text;
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? "true" : "false";
  if (const auto* list = std::get_if<List>(&value)) {
    const bool phrases =
        std::ranges::any_of(*list, [](const std::string& item) { return Contains(item, " "); });
    return Join(*list, phrases ? "; " : " ");
  }
  const auto* number = std::get_if<double>(&value);
  if (number == nullptr) return "";
  const std::string digits = FormatNumber(*number);
  // Capability 9 is written 9.0 everywhere.
  const bool decimal = field.descriptor->type() == FieldDescriptor::TYPE_DOUBLE &&
                       field.unit() == v1::FieldInfo::UNIT_UNSPECIFIED;
  return decimal && !Contains(digits, ".") ? digits + ".0" : digits;
}

std::string FormatHuman(const Field& field, const Value& value) {
  return FormatHumanApart(field, value, value);
}

std::string FormatHumanApart(const Field& field, const Value& value, const Value& other) {
  const auto* number = std::get_if<double>(&value);
  if (number == nullptr || field.unit() == v1::FieldInfo::UNIT_UNSPECIFIED) {
    return FormatBare(field, value);
  }
  const auto* other_number = std::get_if<double>(&other);
  return FormatApart(*number, other_number != nullptr ? *other_number : *number, field.unit());
}

v1::Device Project(const v1::Device& device, const std::vector<const Field*>& fields) {
  v1::Device rest = device;
  v1::Device projection;
  std::vector<const FieldDescriptor*> whole;
  for (const Field* field : fields) {
    if (field->key.empty()) whole.push_back(field->descriptor);
  }
  std::ranges::sort(whole);
  whole.erase(std::ranges::unique(whole).begin(), whole.end());
  v1::Device::GetReflection()->SwapFields(&rest, &projection, whole);
  for (const Field* field : fields) {
    const auto entry = device.environment().find(std::string(field->key));
    if (entry != device.environment().end()) projection.mutable_environment()->insert(*entry);
  }
  return projection;
}

}  // namespace lsxpu
