#pragma once

#include <string>
#include <vector>

#include "lsxpu/v1/inventory.pb.h"
#include "query/expression.h"

namespace lsxpu {

struct TermValues {
  // False if there is no such value, unknown if one could not be read.
  Truth found = Truth::kTrue;
  // Exact, in the field's own unit. A list gives one for each member.
  std::vector<std::string> values;
  std::string why_not;
};

// What `get` prints. `all` lifts the rule that only usable devices count.
TermValues EvaluateTerm(const Expression& term, const v1::Host& host, bool all);

}  // namespace lsxpu
