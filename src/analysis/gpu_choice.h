#pragma once

#include <optional>
#include <string>
#include <vector>

#include "query/judge.h"
#include "query/selection.h"

namespace lsxpu {

// The GPUs that `exec` and `export` work on.
class GpuChoice {
 public:
  struct Result {
    // No if there are too few, unknown if that cannot be told.
    Judgement found;
    Devices gpus;

    // Of each that has failed and was taken all the same.
    std::vector<std::string> warnings;
  };

  struct Wish {
    // What the command itself asks of a device.
    std::string condition;
    // The answer is unknown if a chosen GPU lacks one of these.
    Fields required;
    // The value of -n.
    std::optional<std::string> count;
    bool all = false;
    // A job will run on them, so only usable ones count, whatever else is said: a mask must never
    // widen an inherited one.
    bool hands_out = false;
    // None may be locked, and without `count` none that is named may be left out.
    bool unlocked = false;
  };

  // Throws Error.
  GpuChoice(const std::vector<std::string>& selectors, const std::vector<std::string>& conditions,
            Wish wish);

  Needs needs() const;
  Result Choose(const v1::Host& host) const;

 private:
  Selection selection_;
  std::optional<size_t> count_;
  Wish wish_;
};

}  // namespace lsxpu
