#pragma once

#include <string>
#include <vector>

#include "model/units.h"
#include "query/census.h"
#include "query/judge.h"

namespace lsxpu {

struct TermValues {
  // No if there is no such device or it has no such value, unknown if one could not be read.
  ExplainedTruth found;
  // The device is there and cannot have the field, so other hosts' values would not be all.
  bool lacking = false;
  // Exact, in the field's own unit. A list gives one for each member.
  std::vector<std::string> values;
};

// What `get` prints.
TermValues EvaluateTerm(const Expression& term, const v1::Host& host, const Counting& counting,
                        const Scale* units = nullptr);

}  // namespace lsxpu
