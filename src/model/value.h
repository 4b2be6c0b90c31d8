#pragma once

#include <string>

#include "lsxpu/v1/device.pb.h"
#include "model/field.h"
#include "model/units.h"

namespace lsxpu {

// A size in whole `units`, rounded down. Any other value, or any without `units`, stays as it is.
Value InUnits(const Field& field, const Value& value, const Scale* units);

// Exact and in the field's own unit, for scripts. Empty if absent.
std::string FormatBare(const Field& field, const Value& value);
// Rounded and with a unit, for people. Empty if absent.
std::string FormatHuman(const Field& field, const Value& value);
// As FormatHuman, but two values that differ never read the same.
std::string FormatHumanApart(const Field& field, const Value& value, const Value& other);

// A copy of the device with only these fields.
v1::Device Project(const v1::Device& device, const Fields& fields);

}  // namespace lsxpu
