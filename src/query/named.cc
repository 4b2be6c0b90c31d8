#include "query/named.h"

#include <algorithm>

#include "model/fields.h"

namespace lsxpu {

void Named::Add(const Selector& selector) {
  if (!selector.IsBroad()) selectors_.push_back(selector);
}

void Named::Add(const Expression& expression) {
  if (expression.scope) Add(*expression.scope);
  const Comparison& comparison = expression.comparison;
  const bool identifies = std::ranges::count(Fields{&field::kName, &field::kType, &field::kKind,
                                                    &field::kCategory, &field::kPciBusId},
                                             comparison.field) > 0;
  if (identifies && expression.form == Expression::Form::kCompare && comparison.op == Op::kEqual)
    comparisons_.push_back(comparison);
  // What is only ruled out is not asked for.
  if (expression.form == Expression::Form::kNot) return;
  for (const Expression& child : expression.children) Add(child);
}

bool Named::Has(const v1::Device& device) const {
  return std::ranges::any_of(
             selectors_,
             [&](const Selector& selector) { return selector.Matches(device) != Truth::kFalse; }) ||
         std::ranges::any_of(comparisons_, [&](const Comparison& comparison) {
           return comparison.TestDevice(device) == Truth::kTrue;
         });
}

bool Named::HasPorts() const {
  const auto names_port = [](const Comparison& comparison) {
    if (comparison.field != &field::kName)
      return comparison.TestDevice(NewDevice(VendorOf(v1::KIND_RDMA))) == Truth::kTrue;
    return std::ranges::any_of(comparison.wanted, [](const Value& name) {
      const auto selector = Selector::TryParse(std::get<std::string>(name));
      return selector && selector->kinds() == kPortKind;
    });
  };
  return std::ranges::count(selectors_, kPortKind, &Selector::kinds) > 0 ||
         std::ranges::any_of(comparisons_, names_port);
}

bool Named::Admits(const v1::Device& device, bool all, bool any_state) const {
  return !IsBystander(device) || all || (any_state && device.state() == v1::STATE_UNSUPPORTED) ||
         Has(device);
}

Kinds Named::Mattering(Kinds kinds, const v1::Host& host, bool all) const {
  Kinds passed_over;
  Kinds admitted;
  for (const v1::Device& device : host.devices())
    (Admits(device, all, false) ? admitted : passed_over) |= Kinds{KindOf(device)};
  return kinds - (passed_over - admitted);
}

}  // namespace lsxpu
