// What diff and outliers have in common.
#pragma once

#include <optional>
#include <string>

#include "model/fields.h"
#include "model/likeness.h"
#include "model/links.h"

namespace lsxpu {

// Whether a device's field can drift. The host's name and kernel are compared once, on the host.
bool IsComparedPerDevice(const Field& field);

// The type of a link and its count.
Fact FactOf(const v1::Link& link);

// For people: the value, "none" or "unknown". Two values that differ never read the same.
std::string ShowFact(const Field* field, const Fact& fact, const Fact& other);

// "lacks avx2, adds sve", if both are lists.
std::optional<std::string> DescribeListChange(const Value& before, const Value& after);

// The topics of all that is compared.
Needs DriftNeeds();

}  // namespace lsxpu
