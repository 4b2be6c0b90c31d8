// Evaluates an expression about one device.
#pragma once

#include <string>
#include <vector>

#include "query/expression.h"

namespace lsxpu {

Truth Evaluate(const Expression& condition, const v1::Device& device);

// The kinds of device that could satisfy the condition. No others need be probed.
Kinds KindsSatisfying(const Expression& condition);

// Who asks about the state wants to see devices that are not usable too.
bool NamesState(const Expression& expression);

// Throws Error if a UUID in the expression is the start of several.
void RequireUnambiguous(const Expression& expression, const v1::Host& host);

// The comparisons and kinds to which the condition owes its value on this device.
std::vector<const Expression*> DecidingTests(const Expression& condition, const v1::Device& device);

// Why the condition is unknown for the device: "temperature is unknown".
std::string DescribeUnknowns(const Expression& condition, const v1::Device& device);
std::string DescribeUnknown(const Field& field, const v1::Device& device);

}  // namespace lsxpu
