#pragma once

#include <google/protobuf/message.h>

#include <string>
#include <variant>
#include <vector>

#include "lsxpu/v1/device.pb.h"
#include "model/catalogue.h"

namespace lsxpu {

using List = std::vector<std::string>;
// Absent, or a value. Enums and versions are text; a map is a list of "key=value".
using Value = std::variant<std::monostate, bool, double, std::string, List>;

inline bool IsAbsent(const Value& value) { return std::holds_alternative<std::monostate>(value); }

// `message` is the Device or Host that the field's catalogue describes.
Value ValueOf(const Field& field, const google::protobuf::Message& message);

// Whether the field's absence is itself a fact: the device's kind never has it, or this device is
// known to have none. Any other absent field is unknown.
bool IsKnownToLack(const Field& field, const v1::Device& device);

// Exact and in the field's own unit, for scripts. Empty if absent.
std::string FormatBare(const Field& field, const Value& value);
// Rounded and with a unit, for people. Empty if absent.
std::string FormatHuman(const Field& field, const Value& value);
// As FormatHuman, but two values that differ never read the same.
std::string FormatHumanApart(const Field& field, const Value& value, const Value& other);

// A copy of the device with only these fields.
v1::Device Project(const v1::Device& device, const std::vector<const Field*>& fields);

}  // namespace lsxpu
