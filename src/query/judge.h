// The one rule from a selection to a verdict.
#pragma once

#include <optional>
#include <string>

#include "query/selection.h"

namespace lsxpu {

struct ExplainedTruth {
  Truth truth = Truth::kTrue;
  // Unless it is a yes.
  std::string reason;
};

// What a command wants of its selection.
struct Demand {
  // With -n, any that many will do. Else all that are selected are wanted.
  std::optional<size_t> count;
  bool at_least_one = true;
  // Off where a union is printed: there a named device that is missing adds nothing.
  bool each_named = true;
};

// A command joins this to its own result with And.
ExplainedTruth Judge(const Selected& selected, const Demand& demand);

// Over the hosts of a fleet, a search needs one yes and no unknown. A gate just takes And.
class Search {
 public:
  // `prefix` names the host in a reason.
  void Add(const ExplainedTruth& judgement, const std::string& prefix);
  const ExplainedTruth& result() const { return result_; }

 private:
  ExplainedTruth result_ = {Truth::kFalse};
};

}  // namespace lsxpu
