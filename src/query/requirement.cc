#include "query/requirement.h"

#include <algorithm>
#include <limits>

#include "model/inventory.h"
#include "query/condition.h"

namespace lsxpu {
namespace {

constexpr double kUnbounded = std::numeric_limits<double>::infinity();

Truth Negated(Truth truth, bool negated) { return negated ? Not(truth) : truth; }

}  // namespace

Census::Census(const Expression& leaf, const v1::Host& host, bool all)
    : leaf_(leaf), blind_spot_(FindBlindSpot(host, KindsNeeded(leaf))) {
  RequireUnambiguous(leaf, host);
  const bool any_state = all || NamesState(leaf);
  for (const v1::Device& device : host.devices()) {
    const Truth selected =
        leaf.scope ? leaf.scope->Matches(device) : Evaluate(leaf.children.front(), device);
    entries_.push_back({&device, selected, any_state ? Truth::kTrue : IsUsable(device)});
  }
}

Truth Census::Any() const {
  Truth any = blind_spot_ != nullptr ? Truth::kUnknown : Truth::kFalse;
  for (const Entry& entry : entries_) any = Or(any, entry.counts());
  return any;
}

Census::Range Census::Count() const {
  Range range = {.high = blind_spot_ != nullptr ? kUnbounded : 0};
  for (const Entry& entry : entries_) {
    if (entry.counts() == Truth::kTrue) ++range.low;
    if (entry.counts() != Truth::kFalse) ++range.high;
  }
  return range;
}

Census::Range Census::Sum() const {
  const Field& field = *leaf_.comparison.field;
  Range range = {.high = blind_spot_ != nullptr ? kUnbounded : 0};
  for (const Entry& entry : entries_) {
    // A card's figures include those of its slices.
    const auto is_its_card = [&](const Entry& other) {
      return other.counts() == Truth::kTrue && other.device->state() == v1::STATE_PARTITIONED &&
             other.device->pci_bus_id() == entry.device->pci_bus_id();
    };
    if (entry.counts() == Truth::kFalse) continue;
    if (IsMigSlice(*entry.device) && std::ranges::any_of(entries_, is_its_card)) continue;
    const Value value = ValueOf(field, *entry.device);
    if (const auto* number = std::get_if<double>(&value)) {
      if (entry.counts() == Truth::kTrue) range.low += *number;
      range.high += *number;
    } else if (!IsKnownToLack(field, *entry.device)) {
      range.high = kUnbounded;
    }
  }
  return range;
}

Truth Census::Same() const {
  const Field& field = *leaf_.comparison.field;
  std::optional<Value> certain;
  std::vector<Value> possible;
  bool open = blind_spot_ != nullptr;
  for (const Entry& entry : entries_) {
    if (entry.counts() == Truth::kFalse) continue;
    const bool sure = entry.counts() == Truth::kTrue;
    if (sure && !field.kinds.Has(entry.device->type())) return Truth::kFalse;
    const Value value = ValueOf(field, *entry.device);
    if (!field.kinds.Has(entry.device->type()) ||
        (IsAbsent(value) && !IsKnownToLack(field, *entry.device))) {
      open = true;
      continue;
    }
    if (sure && certain && *certain != value) return Truth::kFalse;
    if (sure) certain = value;
    possible.push_back(value);
  }
  const bool equal = std::ranges::adjacent_find(possible, std::not_equal_to()) == possible.end();
  return equal && !open ? Truth::kTrue : Truth::kUnknown;
}

Truth Census::Each(bool negated) const {
  const Truth unseen = blind_spot_ != nullptr ? Truth::kUnknown : Truth::kFalse;
  Truth none_fails = Not(unseen);
  Truth one_passes = unseen;
  for (const Entry& entry : entries_) {
    if (entry.counts() == Truth::kFalse) continue;
    const Truth passes = Negated(leaf_.comparison.TestDevice(*entry.device), negated);
    none_fails = And(none_fails, Or(Not(entry.counts()), passes));
    one_passes = Or(one_passes, And(entry.counts(), passes));
  }
  return And(none_fails, one_passes);
}

Truth EvaluateRequirement(const Expression& requirement, const v1::Host& host, bool all,
                          bool negated) {
  using Form = Expression::Form;
  const Comparison& comparison = requirement.comparison;
  if (requirement.form == Form::kNot) {
    return EvaluateRequirement(requirement.children.front(), host, all, !negated);
  }
  if (requirement.form == Form::kAnd || requirement.form == Form::kOr) {
    const bool conjunction = (requirement.form == Form::kAnd) != negated;
    Truth result = TruthOf(conjunction);
    for (const Expression& child : requirement.children) {
      const Truth truth = EvaluateRequirement(child, host, all, negated);
      result = conjunction ? And(result, truth) : Or(result, truth);
    }
    return result;
  }
  if (requirement.form == Form::kHost) {
    return Negated(comparison.Test(ValueOf(*comparison.field, host)), negated);
  }
  const Census census(requirement, host, all);
  if (requirement.form == Form::kEach) return census.Each(negated);
  if (requirement.form == Form::kSame) return And(census.Any(), Negated(census.Same(), negated));
  const bool count = requirement.form == Form::kCount;
  const auto [low, high] = count ? census.Count() : census.Sum();
  const Truth truth = Negated(comparison.TestRange(low, high), negated);
  return count ? truth : And(census.Any(), truth);
}

Kinds KindsNeeded(const Expression& requirement) {
  if (requirement.form == Expression::Form::kCount)
    return KindsSatisfying(requirement.children.front());
  Kinds kinds = requirement.scope ? requirement.scope->kinds() : Kinds();
  for (const Expression& child : requirement.children) kinds |= KindsNeeded(child);
  return kinds;
}

}  // namespace lsxpu
