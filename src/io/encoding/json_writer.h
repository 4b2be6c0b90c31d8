// JSON for jq. Protobuf's own printer quotes 64-bit numbers, and jq ranks any string above any
// number, so a quoted size would pass every >= test.
#pragma once

#include <google/protobuf/message.h>

#include <optional>
#include <string>

#include "io/encoding/wire_message.h"

namespace lsxpu {

// How deep the text is nested, for indenting. Absent means all on one line.
using JsonIndent = std::optional<int>;

// Names are snake_case, quantities are numbers, 64-bit identifiers are strings, and our own enums
// are short. For an upstream message the result is also valid ProtoJSON.
void AppendJson(const google::protobuf::Message& message, JsonIndent indent, std::string& out);

// The value of one field.
void AppendJsonField(const WireMessage& message, const SchemaField& field, JsonIndent indent,
                     std::string& out);

// Whether AppendJson prints the field.
inline bool HasJsonField(const WireMessage& message, const SchemaField& field) {
  return field.always || !message.ValuesOf(field).empty();
}

}  // namespace lsxpu
