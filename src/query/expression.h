// The language of --where, check and get.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "query/comparison.h"
#include "query/selector.h"

namespace lsxpu {

inline constexpr size_t kMaxExpressionSize = size_t{64} << 10U;
inline constexpr int kMaxExpressionDepth = 64;

struct Expression {
  enum class Form {
    // Of `children`.
    kAnd,
    kOr,
    kNot,
    // About one device: `scope` alone, or `comparison`.
    kIs,
    kCompare,
    // About a host. A count's one child is a condition; the next five range over `scope`.
    kCount,
    kSum,
    kMin,
    kMax,
    kSame,
    kEach,
    kHost,
  };

  bool IsAggregate() const {
    return form == Form::kSum || form == Form::kMin || form == Form::kMax;
  }

  Form form = Form::kIs;
  std::vector<Expression> children;
  std::optional<Selector> scope;
  Comparison comparison;
  // As it was written.
  std::string text;
};

// Each throws Error, with a caret and a repair.
// About one device: `cuda and memory >= 40GiB`.
Expression ParseCondition(std::string_view source);
// About a host: `count(gpu) >= 2 and cpu.flags has avx2`.
Expression ParseRequirement(std::string_view source);
// A value of a host, with nothing to compare it to: `count(gpu)`, `gpu.uuid`.
Expression ParseTerm(std::string_view source);

}  // namespace lsxpu
