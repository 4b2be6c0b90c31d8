#include "io/json_writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "io/enum_names.h"

namespace lsxpu {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

void AppendJsonString(std::string_view text, std::string& out) {
  const auto plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
  if (std::ranges::all_of(text, plain)) {
    out += '"';
    out += text;
    out += '"';
  } else {
    // Escaping all that is not ASCII also keeps 8-bit control codes from a terminal.
    out += nlohmann::json(text).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
  }
}

JsonIndent Deeper(JsonIndent indent) { return indent ? JsonIndent(*indent + 1) : indent; }

void AppendBreak(JsonIndent indent, std::string& out) {
  if (indent) out.append(1, '\n').append(2 * static_cast<size_t>(*indent), ' ');
}

// Goes before each member of an object or array that was opened at `indent`.
void AppendSeparator(JsonIndent indent, std::string& out) {
  if (out.back() != '{' && out.back() != '[') out += ',';
  AppendBreak(Deeper(indent), out);
}

void AppendKey(std::string_view key, JsonIndent indent, std::string& out) {
  AppendSeparator(indent, out);
  AppendJsonString(key, out);
  out += ':';
  if (indent) out += ' ';
}

void AppendClose(char bracket, JsonIndent indent, std::string& out) {
  if (out.back() != '{' && out.back() != '[') AppendBreak(indent, out);
  out += bracket;
}

template <typename Integer>
void AppendInteger(Integer value, std::string& out) {
  const fmt::format_int digits(value);
  out.append(digits.data(), digits.size());
}

void AppendEnum(const google::protobuf::EnumDescriptor& type, int number, std::string& out) {
  const auto* value = type.FindValueByNumber(number);
  if (value == nullptr) {
    AppendInteger(number, out);
  } else if (type.file()->package() == "lsxpu.v1" && number != 0) {
    AppendJsonString(ShortName(type, number), out);
  } else {
    AppendJsonString(value->name(), out);
  }
}

void AppendSingular(const Message& message, const FieldDescriptor& field, JsonIndent indent,
                    std::string& out) {
  const auto& reflection = *message.GetReflection();
  std::string scratch;
  switch (field.cpp_type()) {
    case FieldDescriptor::CPPTYPE_STRING:
      AppendJsonString(reflection.GetStringReference(message, &field, &scratch), out);
      break;
    case FieldDescriptor::CPPTYPE_UINT32:
      AppendInteger(reflection.GetUInt32(message, &field), out);
      break;
    case FieldDescriptor::CPPTYPE_UINT64:
      // jq would round an identifier above 2^53.
      if (field.type() == FieldDescriptor::TYPE_FIXED64) {
        AppendJsonString(std::to_string(reflection.GetUInt64(message, &field)), out);
      } else {
        AppendInteger(reflection.GetUInt64(message, &field), out);
      }
      break;
    case FieldDescriptor::CPPTYPE_INT32:
      AppendInteger(reflection.GetInt32(message, &field), out);
      break;
    case FieldDescriptor::CPPTYPE_INT64:
      AppendInteger(reflection.GetInt64(message, &field), out);
      break;
    case FieldDescriptor::CPPTYPE_BOOL:
      out += reflection.GetBool(message, &field) ? "true" : "false";
      break;
    case FieldDescriptor::CPPTYPE_ENUM:
      AppendEnum(*field.enum_type(), reflection.GetEnumValue(message, &field), out);
      break;
    case FieldDescriptor::CPPTYPE_MESSAGE:
      AppendJson(reflection.GetMessage(message, &field), indent, out);
      break;
    default: {
      const double number = reflection.GetDouble(message, &field);
      out += std::isfinite(number) ? fmt::to_string(number) : "null";
    }
  }
}

void AppendMap(const Message& message, const FieldDescriptor& field, JsonIndent indent,
               std::string& out) {
  const auto& reflection = *message.GetReflection();
  const FieldDescriptor* key = field.message_type()->map_key();
  std::map<std::string, const Message*> sorted;
  for (int i = 0; i < reflection.FieldSize(message, &field); ++i) {
    const Message& entry = reflection.GetRepeatedMessage(message, &field, i);
    sorted[key->cpp_type() == FieldDescriptor::CPPTYPE_STRING
               ? entry.GetReflection()->GetString(entry, key)
               : std::to_string(entry.GetReflection()->GetInt32(entry, key))] = &entry;
  }
  out += '{';
  for (const auto& [name, entry] : sorted) {
    AppendKey(name, indent, out);
    AppendSingular(*entry, *field.message_type()->map_value(), Deeper(indent), out);
  }
  AppendClose('}', indent, out);
}

// In these upstream fields a zero stands for a fact that is not known.
bool ZeroMeansUnknown(const FieldDescriptor& field) {
  return field.type() == FieldDescriptor::TYPE_STRING || field.name() == "memory_limit" ||
         field.name() == "fusion_count" || field.containing_type()->name() == "DeviceProperties";
}

}  // namespace

bool HasJsonField(const Message& message, const FieldDescriptor& field) {
  const auto& reflection = *message.GetReflection();
  // In the device record an empty list is an absent fact. Elsewhere `.problems[]` must work,
  // though a snapshot that is converted gains no list that it lacked.
  if (field.is_repeated()) {
    const std::string_view owner = field.containing_type()->name();
    const bool optional =
        owner == "Device" || field.name() == "speaks_of" ||
        (owner == "Host" && (field.name() == "ports" || field.name() == "processes"));
    return reflection.FieldSize(message, &field) > 0 || !optional;
  }
  return reflection.HasField(message, &field) ||
         (!field.has_presence() && !ZeroMeansUnknown(field));
}

void AppendJsonField(const Message& message, const FieldDescriptor& field, JsonIndent indent,
                     std::string& out) {
  if (!field.is_repeated()) {
    AppendSingular(message, field, indent, out);
    return;
  }
  if (field.is_map()) {
    AppendMap(message, field, indent, out);
    return;
  }
  const auto& reflection = *message.GetReflection();
  std::string scratch;
  // A list of words stays on one line.
  const JsonIndent layout = field.message_type() != nullptr ? indent : std::nullopt;
  out += '[';
  for (int i = 0, size = reflection.FieldSize(message, &field); i < size; ++i) {
    AppendSeparator(layout, out);
    if (indent && !layout && i > 0) out += ' ';
    if (field.message_type() != nullptr) {
      AppendJson(reflection.GetRepeatedMessage(message, &field, i), Deeper(indent), out);
    } else if (field.enum_type() != nullptr) {
      AppendEnum(*field.enum_type(), reflection.GetRepeatedEnumValue(message, &field, i), out);
    } else {
      AppendJsonString(reflection.GetRepeatedStringReference(message, &field, i, &scratch), out);
    }
  }
  AppendClose(']', layout, out);
}

void AppendJson(const Message& message, JsonIndent indent, std::string& out) {
  const auto& descriptor = *message.GetDescriptor();
  out += '{';
  for (int i = 0; i < descriptor.field_count(); ++i) {
    const FieldDescriptor& field = *descriptor.field(i);
    if (!HasJsonField(message, field)) continue;
    AppendKey(field.name(), indent, out);
    AppendJsonField(message, field, Deeper(indent), out);
  }
  AppendClose('}', indent, out);
}

}  // namespace lsxpu
