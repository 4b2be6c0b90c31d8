#include "query/term.h"

#include "model/inventory.h"
#include "query/condition.h"
#include "query/requirement.h"

namespace lsxpu {
namespace {

TermValues NotFound(Truth truth, std::string why) {
  return {.found = truth, .why_not = std::move(why)};
}

// What keeps the set of devices from being known.
std::optional<std::string> DoubtAbout(const Expression& term, const Census& census) {
  if (const v1::ProbeReport* probe = census.blind_spot()) {
    return "the " + probe->probe() + " probe may have missed devices";
  }
  for (const Census::Entry& entry : census.entries()) {
    if (entry.counts() != Truth::kUnknown) continue;
    const v1::Device& device = *entry.device;
    const bool by_condition = IsUsable(device) != Truth::kUnknown && !term.children.empty();
    return device.name() + ": " +
           (by_condition ? DescribeUnknowns(term.children.front(), device)
                         : "its state is " + DescribeState(device));
  }
  return std::nullopt;
}

TermValues ValuesOfEach(const Field& field, const Census& census, bool lack_is_fine) {
  TermValues result;
  for (const Census::Entry& entry : census.entries()) {
    if (entry.counts() != Truth::kTrue) continue;
    const v1::Device& device = *entry.device;
    const Value value = ValueOf(field, device);
    if (const auto* list = std::get_if<List>(&value)) {
      result.values.insert(result.values.end(), list->begin(), list->end());
    } else if (!IsAbsent(value)) {
      result.values.push_back(FormatBare(field, value));
    } else if (!IsKnownToLack(field, device)) {
      return NotFound(Truth::kUnknown, device.name() + ": " + DescribeUnknown(field, device));
    } else if (!lack_is_fine) {
      return NotFound(Truth::kFalse, device.name() + " has no " + field.name);
    }
  }
  return result;
}

}  // namespace

TermValues EvaluateTerm(const Expression& term, const v1::Host& host, bool all) {
  using Form = Expression::Form;
  const Field* field = term.comparison.field;
  if (term.form == Form::kHost) {
    const Value value = ValueOf(*field, host);
    if (IsAbsent(value)) return NotFound(Truth::kUnknown, term.text + " is unknown");
    return {.values = {FormatBare(*field, value)}};
  }
  const Census census(term, host, all);
  if (auto doubt = DoubtAbout(term, census)) return NotFound(Truth::kUnknown, std::move(*doubt));
  if (term.form == Form::kCount) return {.values = {FormatNumber(census.Count().low)}};
  if (census.Any() == Truth::kFalse) {
    return NotFound(Truth::kFalse,
                    (all ? "no device is " : "no usable device is ") + term.scope->text());
  }
  TermValues each = ValuesOfEach(*field, census, term.form != Form::kEach);
  if (term.form == Form::kEach || each.found != Truth::kTrue) return each;
  if (term.form == Form::kSum) return {.values = {FormatNumber(census.Sum().low)}};
  return {.values = {census.Same() == Truth::kTrue ? "true" : "false"}};
}

}  // namespace lsxpu
