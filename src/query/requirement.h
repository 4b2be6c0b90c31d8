// Evaluates an expression about a host.
#pragma once

#include <vector>

#include "lsxpu/v1/inventory.pb.h"
#include "query/expression.h"

namespace lsxpu {

// The devices that one count, sum, same or KIND.FIELD ranges over.
class Census {
 public:
  struct Entry {
    Truth counts() const { return And(selected, available); }

    const v1::Device* device;
    // By the count's condition, or by the kind before the dot.
    Truth selected;
    // Usable, or the state does not matter.
    Truth available;
  };

  struct Range {
    double low = 0;
    double high = 0;
  };

  // `all` lifts the rule that only usable devices count.
  Census(const Expression& leaf, const v1::Host& host, bool all);

  // Every device of the host.
  const std::vector<Entry>& entries() const { return entries_; }
  // The failed probe because of which there may be more.
  const v1::ProbeReport* blind_spot() const { return blind_spot_; }

  Truth Any() const;
  Range Count() const;
  Range Sum() const;
  Truth Same() const;
  // With `negated`, whether every device fails the comparison.
  Truth Each(bool negated) const;

 private:
  const Expression& leaf_;
  std::vector<Entry> entries_;
  const v1::ProbeReport* blind_spot_;
};

// `negated` is carried down to each device, and no devices satisfy neither a test nor its negation.
Truth EvaluateRequirement(const Expression& requirement, const v1::Host& host, bool all,
                          bool negated = false);

// The kinds that must be probed for a requirement or a term.
Kinds KindsNeeded(const Expression& requirement);

}  // namespace lsxpu
