#include "io/encoding/json_writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

namespace lsxpu {
namespace {

// Its appends are inlined, which those of std::string are not.
class JsonText {
 public:
  void operator+=(char c) { buffer_.push_back(c); }
  void operator+=(std::string_view text) {
    buffer_.resize(buffer_.size() + text.size());
    std::ranges::copy(text, buffer_.end() - text.size());
  }
  bool IsAtOpening() const { return buffer_.end()[-1] == '{' || buffer_.end()[-1] == '['; }
  std::string_view text() const { return {buffer_.data(), buffer_.size()}; }

 private:
  fmt::basic_memory_buffer<char, 4096> buffer_;
};

void AppendJsonString(std::string_view text, JsonText& out) {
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

void AppendBreak(JsonIndent indent, JsonText& out) {
  if (indent) out += '\n' + std::string(2 * static_cast<size_t>(*indent), ' ');
}

// Goes before each member of an object or array that was opened at `indent`.
void AppendSeparator(JsonIndent indent, JsonText& out) {
  if (!out.IsAtOpening()) out += ',';
  AppendBreak(Deeper(indent), out);
}

void AppendKey(std::string_view key, JsonIndent indent, JsonText& out) {
  AppendSeparator(indent, out);
  AppendJsonString(key, out);
  out += ':';
  if (indent) out += ' ';
}

void AppendClose(char bracket, JsonIndent indent, JsonText& out) {
  if (!out.IsAtOpening()) AppendBreak(indent, out);
  out += bracket;
}

template <typename Integer>
void AppendInteger(Integer value, JsonText& out) {
  const fmt::format_int digits(value);
  out += std::string_view(digits.data(), digits.size());
}

void AppendEnum(const SchemaField& field, int number, JsonText& out) {
  const auto known = std::ranges::find(field.words, number, &EnumWord::number);
  known == field.words.end() ? AppendInteger(number, out) : AppendJsonString(known->word, out);
}

void AppendValue(const SchemaField& field, const WireValue& value, JsonIndent indent,
                 JsonText& out);

void AppendField(const WireMessage& message, const SchemaField& field, JsonIndent indent,
                 JsonText& out);

void AppendObject(const Schema& schema, std::string_view bytes, JsonIndent indent, JsonText& out) {
  const WireMessage message(bytes);
  out += '{';
  for (const SchemaField& field : schema.fields) {
    const auto values = message.ValuesOf(field);
    if (values.empty() && !field.always) continue;
    // A field's name needs no escaping.
    AppendSeparator(indent, out);
    out += '"';
    out += field.name;
    out += '"';
    out += ':';
    if (indent) out += ' ';
    field.repeated || values.empty() ? AppendField(message, field, Deeper(indent), out)
                                     : AppendValue(field, values.back(), Deeper(indent), out);
  }
  AppendClose('}', indent, out);
}

void AppendValue(const SchemaField& field, const WireValue& value, JsonIndent indent,
                 JsonText& out) {
  using Type = SchemaField::Type;
  switch (field.type) {
    case Type::kText:
      AppendJsonString(value.bytes, out);
      break;
    case Type::kBool:
      out += value.number != 0 ? "true" : "false";
      break;
    case Type::kUint32:
    case Type::kUint64:
      AppendInteger(value.number, out);
      break;
    case Type::kSigned:
      AppendInteger(static_cast<int64_t>(value.number), out);
      break;
    case Type::kIdentifier:
      AppendJsonString(std::to_string(value.number), out);
      break;
    case Type::kEnum:
      AppendEnum(field, static_cast<int>(value.number), out);
      break;
    case Type::kMessage:
    case Type::kMap:
      AppendObject(*field.message, value.bytes, indent, out);
      break;
    case Type::kDouble: {
      const auto number = std::bit_cast<double>(value.number);
      out += std::isfinite(number) ? fmt::to_string(number) : "null";
    }
  }
}

void AppendMap(const Schema& of_entry, std::span<const WireValue> entries, JsonIndent indent,
               JsonText& out) {
  const SchemaField& key_field = of_entry.fields.front();
  std::map<std::string, WireValue> sorted;
  for (const WireValue& bytes : entries) {
    const WireMessage entry(bytes.bytes);
    const WireValue key = entry.ValueOf(key_field);
    sorted[key_field.type == SchemaField::Type::kText
               ? std::string(key.bytes)
               : std::to_string(static_cast<int64_t>(key.number))] =
        entry.ValueOf(of_entry.fields.back());
  }
  out += '{';
  for (const auto& [name, value] : sorted) {
    AppendKey(name, indent, out);
    AppendValue(of_entry.fields.back(), value, Deeper(indent), out);
  }
  AppendClose('}', indent, out);
}

void AppendList(const SchemaField& field, std::span<const WireValue> items, JsonIndent indent,
                JsonText& out) {
  // A list of words stays on one line.
  const JsonIndent layout = field.message != nullptr ? indent : std::nullopt;
  out += '[';
  for (const WireValue& item : items) {
    AppendSeparator(layout, out);
    if (indent && !layout && &item != items.data()) out += ' ';
    AppendValue(field, item, Deeper(indent), out);
  }
  AppendClose(']', layout, out);
}

void AppendField(const WireMessage& message, const SchemaField& field, JsonIndent indent,
                 JsonText& out) {
  if (!field.repeated) {
    AppendValue(field, message.ValueOf(field), indent, out);
  } else if (field.type == SchemaField::Type::kMap) {
    AppendMap(*field.message, message.ValuesOf(field), indent, out);
  } else if (WireTypeOf(field) == kLength) {
    AppendList(field, message.ValuesOf(field), indent, out);
  } else {
    const auto lists = message.ValuesOf(field);
    AppendList(field, Unpacked(lists.empty() ? WireValue() : lists.front()), indent, out);
  }
}

}  // namespace

void AppendJsonField(const WireMessage& message, const SchemaField& field, JsonIndent indent,
                     std::string& out) {
  JsonText json;
  AppendField(message, field, indent, json);
  out += json.text();
}

void AppendJson(const google::protobuf::Message& message, JsonIndent indent, std::string& out) {
  JsonText json;
  AppendObject(SchemaOf(message), message.SerializeAsString(), indent, json);
  // With room for a line's end.
  out.reserve(out.size() + json.text().size() + 1);
  out += json.text();
}

}  // namespace lsxpu
