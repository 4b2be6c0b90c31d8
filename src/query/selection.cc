#include "query/selection.h"

#include <algorithm>

#include "model/error.h"
#include "query/condition.h"

namespace lsxpu {

Selection::Selection(const std::vector<std::string>& selectors,
                     const std::vector<std::string>& conditions, bool only_usable)
    : only_usable_(only_usable), kinds_(selectors.empty() ? Kinds::All() : Kinds()) {
  for (const std::string& text : selectors) {
    kinds_ |= selectors_.emplace_back(Selector::Parse(text)).kinds();
  }
  try {
    for (const std::string& condition : conditions) Narrow(condition);
  } catch (const Error& error) {
    throw error.In("--where");
  }
}

void Selection::Narrow(const std::string& condition) {
  const Expression& parsed = conditions_.emplace_back(ParseCondition(condition));
  kinds_ = kinds_ & KindsSatisfying(parsed);
  if (NamesState(parsed)) only_usable_ = false;
}

std::vector<std::string> Selection::Warnings() const {
  std::vector<std::string> warnings = view_ ? view_->warnings() : std::vector<std::string>();
  for (const Selector& selector : selectors_) {
    if (auto warning = selector.Warning()) warnings.push_back(std::move(*warning));
  }
  return warnings;
}

std::string Selection::DescribeDoubt(const v1::Device& device) const {
  if (IsUsable(device) == Truth::kUnknown) return "its state is " + DescribeState(device);
  for (const Expression& condition : conditions_) {
    if (Evaluate(condition, device) == Truth::kUnknown) return DescribeUnknowns(condition, device);
  }
  return "its number is unknown";
}

Selected Selection::Apply(const v1::Host& host) const {
  for (const Selector& selector : selectors_) selector.RequireUnambiguous(host);
  for (const Expression& condition : conditions_) RequireUnambiguous(condition, host);
  Selected selected = {.probe_failed = HasFailedProbe(host, kinds_)};
  for (const v1::Device& device : host.devices()) {
    if (!kinds_.Has(device.type())) continue;
    Truth truth = TruthOf(selectors_.empty());
    for (const Selector& selector : selectors_) truth = Or(truth, selector.Matches(device));
    for (const Expression& condition : conditions_) {
      if (truth != Truth::kFalse) truth = And(truth, Evaluate(condition, device));
    }
    if (view_) truth = And(truth, view_->Sees(device));
    if (truth == Truth::kFalse) continue;
    if (only_usable_) truth = And(truth, IsUsable(device));
    if (truth == Truth::kTrue) selected.devices.push_back(&device);
    if (truth == Truth::kUnknown) selected.doubts.push_back({&device, DescribeDoubt(device)});
    if (truth == Truth::kFalse) selected.unusable.push_back(&device);
  }
  for (const Selector& selector : selectors_) {
    const auto may_match = [&](const v1::Device& device) {
      return And(selector.Matches(device), only_usable_ ? IsUsable(device) : Truth::kTrue) !=
             Truth::kFalse;
    };
    if (selector.NamesOne() && !selected.probe_failed &&
        std::ranges::none_of(host.devices(), may_match)) {
      selected.unmatched.push_back(selector.text());
    }
  }
  return selected;
}

}  // namespace lsxpu
