#pragma once

#include <span>
#include <vector>

#include "model/inventory.h"
#include "query/expression.h"

namespace lsxpu {

// What a question names outright. A port or a bystander takes part only if it is named, so that
// `count(gpu) == 1` holds on a laptop with a second GPU inside its processor.
class Named {
 public:
  void Add(const Selector& selector);
  void Add(const Expression& expression);

  bool Has(const v1::Device& device) const;
  bool HasPorts() const;
  // Whether the device counts in a filter, a gate or a choice. `any_state` is for a question about
  // states, which has always counted what no runtime drives.
  bool Admits(const v1::Device& device, bool all, bool any_state) const;
  // Less the kinds of which the host has only devices that do not count: their probes may fail.
  Kinds Mattering(Kinds kinds, const v1::Host& host, bool all) const;

 private:
  std::vector<Selector> selectors_;
  // Such as `kind == npu`.
  std::vector<Comparison> comparisons_;
};

}  // namespace lsxpu
