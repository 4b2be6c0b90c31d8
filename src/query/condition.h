// Evaluates an expression about one device.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "query/expression.h"

namespace lsxpu {

Truth Evaluate(const Expression& condition, const v1::Device& device);

// The kinds of device that could satisfy the condition. No others need be probed.
Kinds KindsSatisfying(const Expression& condition);

// The topics of the fields and selectors in an expression of any form.
Topics TopicsOf(const Expression& expression);

// Who asks about the state wants to see devices that are not usable too.
bool NamesState(const Expression& expression);
bool NamesAny(const Expression& expression, const Fields& fields);

bool NamesHealth(const Expression& expression);

// Throws Error for a literal that this host shows to be ambiguous or a slip.
void RequireClear(const Expression& expression, const v1::Host& host);

// The comparisons and kinds to which the condition owes its value on this device.
std::vector<const Expression*> DecidingTests(const Expression& condition, const v1::Device& device);

// Why it is open whether the device is selected, if its state or one of the conditions tells.
std::optional<std::string> DescribeDoubt(std::span<const Expression> conditions,
                                         const v1::Device& device);

// Why the condition is unknown for the device: "temperature is unknown".
std::string DescribeUnknowns(const Expression& condition, const v1::Device& device);

}  // namespace lsxpu
