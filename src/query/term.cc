#include "query/term.h"

#include <fmt/format.h>

#include "model/reading.h"
#include "model/value.h"
#include "query/condition.h"

namespace lsxpu {
namespace {

// What keeps the set of devices from being known.
std::optional<std::string> DoubtAbout(const Expression& term, const Census& census,
                                      const Counting& counting) {
  if (const v1::ProbeReport* probe = census.blind_spot()) {
    return "the " + probe->probe() + " probe may have missed devices";
  }
  for (const Census::Entry& entry : census.entries()) {
    if (entry.counts() != Truth::kUnknown) continue;
    const v1::Device& device = *entry.device;
    const std::string why =
        DescribeDoubt(term.children, device)
            .value_or(DescribeDoubt(counting.where, device).value_or("its number is unknown"));
    return device.name() + ": " + why;
  }
  return std::nullopt;
}

TermValues ValuesOfEach(const Field& field, const Census& census, bool lack_is_fine,
                        const Scale* units) {
  TermValues result;
  const v1::Device* lacking = nullptr;
  for (const Census::Entry& entry : census.entries()) {
    if (entry.counts() != Truth::kTrue) continue;
    const v1::Device& device = *entry.device;
    Reading reading = Read(field, device);
    if (&field == &field::kState && !reading.known())
      reading = {Known::kYes, NameOf(v1::STATE_UNKNOWN)};
    if (const auto* list = std::get_if<List>(&reading.value)) {
      result.values.insert(result.values.end(), list->begin(), list->end());
    } else if (reading.known()) {
      result.values.push_back(FormatBare(field, InUnits(field, reading.value, units)));
    } else if (reading.open()) {
      return {{Truth::kUnknown, device.name() + ": " + DescribeGap(field, device)}};
    } else if (!lack_is_fine && lacking == nullptr) {
      lacking = &device;
      // The members of lists do not pair up with the devices anyway.
      if (field.type != FieldType::kList) break;
    }
  }
  if (lacking == nullptr || (field.type == FieldType::kList && !result.values.empty()))
    return result;
  return {.found = {Truth::kFalse, fmt::format("{} has no {}", lacking->name(), field.name)},
          .lacking = true};
}

}  // namespace

TermValues EvaluateTerm(const Expression& term, const v1::Host& host, const Counting& counting,
                        const Scale* units) {
  using Form = Expression::Form;
  const Field* field = term.comparison.field;
  if (term.form == Form::kHost) {
    if (IsMissing(host)) return {{Truth::kUnknown, term.text + " is unknown"}};
    const Reading reading = Read(*field, host);
    if (reading.open()) return {{Truth::kUnknown, "host." + DescribeGap(*field, host)}};
    if (const auto* list = std::get_if<List>(&reading.value)) return {.values = *list};
    if (reading.known())
      return {.values = {FormatBare(*field, InUnits(*field, reading.value, units))}};
    return {.found = {Truth::kFalse, fmt::format("the host has no {}", field->name)},
            .lacking = true};
  }
  const Census census(term, host, counting);
  if (auto doubt = DoubtAbout(term, census, counting))
    return {{Truth::kUnknown, std::move(*doubt)}};
  if (term.form == Form::kCount) return {.values = {FormatNumber(census.Count().low)}};
  if (census.Any() == Truth::kFalse) {
    return {{Truth::kFalse,
             fmt::format("no {}device is {}{}", counting.all ? "" : "usable ", term.scope->text(),
                         counting.where.empty() ? "" : " and matches --where")}};
  }
  TermValues each = ValuesOfEach(*field, census, term.form != Form::kEach, units);
  if (term.form == Form::kEach || each.found.truth != Truth::kTrue) return each;
  if (term.form == Form::kSame) {
    const Truth same = census.Same();
    if (same == Truth::kUnknown) return {{same, "the values come from different sources"}};
    return {.values = {same == Truth::kTrue ? "true" : "false"}};
  }
  if (each.values.empty())
    return {{Truth::kFalse, fmt::format("no {} has {}", term.scope->text(), field->name)}};
  return {.values = {FormatBare(*field, InUnits(*field, census.Aggregate().low, units))}};
}

}  // namespace lsxpu
