#include "query/condition.h"

#include <algorithm>

#include "model/strings.h"

namespace lsxpu {
namespace {

// Whether some device of the type could give the condition the value `outcome`.
bool CanBe(const Expression& condition, v1::DeviceType type, bool outcome) {
  using Form = Expression::Form;
  const auto can = [&](const Expression& child) { return CanBe(child, type, outcome); };
  switch (condition.form) {
    case Form::kNot:
      return CanBe(condition.children.front(), type, !outcome);
    case Form::kAnd:
    case Form::kOr:
      return (condition.form == Form::kAnd) == outcome
                 ? std::ranges::all_of(condition.children, can)
                 : std::ranges::any_of(condition.children, can);
    case Form::kIs:
      return outcome ? condition.scope->kinds().Has(type) : !condition.scope->Covers(type);
    default:
      break;
  }
  const Comparison& comparison = condition.comparison;
  if (!comparison.field->kinds.Has(type)) return !outcome;
  if (comparison.field->descriptor->number() != v1::Device::kTypeFieldNumber) return true;
  v1::Device device;
  device.set_type(type);
  return comparison.TestDevice(device) == TruthOf(outcome);
}

}  // namespace

Truth Evaluate(const Expression& condition, const v1::Device& device) {
  using Form = Expression::Form;
  if (condition.form == Form::kIs) return condition.scope->Matches(device);
  if (condition.form == Form::kCompare) return condition.comparison.TestDevice(device);
  if (condition.form == Form::kNot) return Not(Evaluate(condition.children.front(), device));
  const Truth decisive = TruthOf(condition.form == Form::kOr);
  Truth result = Not(decisive);
  for (const Expression& child : condition.children) {
    const Truth truth = Evaluate(child, device);
    if (truth == decisive) return truth;
    if (truth == Truth::kUnknown) result = truth;
  }
  return result;
}

Kinds KindsSatisfying(const Expression& condition) {
  Kinds kinds;
  for (const v1::DeviceType type : kDeviceTypes) {
    if (CanBe(condition, type, true)) kinds |= Kinds{type};
  }
  return kinds;
}

bool NamesState(const Expression& expression) {
  const Field* field = expression.comparison.field;
  return (field != nullptr && field->name.starts_with("state")) ||
         std::ranges::any_of(expression.children, NamesState);
}

void RequireUnambiguous(const Expression& expression, const v1::Host& host) {
  if (expression.scope) expression.scope->RequireUnambiguous(host);
  for (const Expression& child : expression.children) RequireUnambiguous(child, host);
}

std::vector<const Expression*> DecidingTests(const Expression& condition,
                                             const v1::Device& device) {
  if (condition.children.empty()) return {&condition};
  const Truth truth = Evaluate(condition, device);
  std::vector<const Expression*> tests;
  for (const Expression& child : condition.children) {
    if (condition.form != Expression::Form::kNot && Evaluate(child, device) != truth) continue;
    std::ranges::copy(DecidingTests(child, device), std::back_inserter(tests));
  }
  return tests;
}

std::string DescribeUnknown(const Field& field, const v1::Device& device) {
  for (std::string_view entry : device.unreadable()) {
    if (ConsumePrefix(entry, field.name + ": "))
      return field.name + " is unknown: " + std::string(entry);
  }
  return field.name + " is unknown";
}

std::string DescribeUnknowns(const Expression& condition, const v1::Device& device) {
  std::vector<std::string> reasons;
  for (const Expression* test : DecidingTests(condition, device)) {
    const Field* field = test->comparison.field;
    std::string reason =
        field != nullptr ? DescribeUnknown(*field, device) : "it may be " + test->text;
    if (std::ranges::find(reasons, reason) == reasons.end()) reasons.push_back(std::move(reason));
  }
  return Join(reasons, "; ");
}

}  // namespace lsxpu
