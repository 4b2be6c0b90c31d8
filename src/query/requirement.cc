#include "query/requirement.h"

#include "model/reading.h"
#include "query/condition.h"

namespace lsxpu {

Truth EvaluateRequirement(const Expression& requirement, const v1::Host& host,
                          const Counting& counting, bool negated) {
  using Form = Expression::Form;
  const Comparison& comparison = requirement.comparison;
  if (requirement.form == Form::kNot) {
    return EvaluateRequirement(requirement.children.front(), host, counting, !negated);
  }
  if (requirement.form == Form::kAnd || requirement.form == Form::kOr) {
    const bool conjunction = (requirement.form == Form::kAnd) != negated;
    Truth result = TruthOf(conjunction);
    for (const Expression& child : requirement.children) {
      const Truth truth = EvaluateRequirement(child, host, counting, negated);
      result = conjunction ? And(result, truth) : Or(result, truth);
    }
    return result;
  }
  if (requirement.form == Form::kHost) {
    const Reading reading = Read(*comparison.field, host);
    return NotIf(negated, reading.how == Known::kCannotHave ? Truth::kFalse
                                                            : comparison.Test(reading.value));
  }

  const Census census(requirement, host, counting);
  if (requirement.form == Form::kEach) return census.Each(negated);
  if (requirement.form == Form::kSame) return And(census.Any(), NotIf(negated, census.Same()));
  const bool count = requirement.form == Form::kCount;
  const auto [low, high] = count ? census.Count() : census.Aggregate();
  const Truth truth = NotIf(negated, comparison.TestRange(low, high));
  return count ? truth : And(census.AnyWithField(), truth);
}

Counting StricterCounting(const Expression& requirement, const v1::Host& host, bool all) {
  const Counting without = {.all = all};
  const Counting with = {.all = all, .with_broken = true};
  const bool worse =
      NamesHealth(requirement) && EvaluateRequirement(requirement, host, with) <
                                      EvaluateRequirement(requirement, host, without);
  return worse ? with : without;
}

}  // namespace lsxpu
