// Evaluates an expression about a host.
#pragma once

#include "query/census.h"

namespace lsxpu {

// `negated` is carried down to each device, and no devices satisfy neither a test nor its negation.
Truth EvaluateRequirement(const Expression& requirement, const v1::Host& host,
                          const Counting& counting, bool negated = false);

// A broken card can fail a requirement on a health field, and never helps to pass one. This gives
// the counting, with such cards or without, under which the requirement fares worse.
Counting StricterCounting(const Expression& requirement, const v1::Host& host, bool all);

}  // namespace lsxpu
