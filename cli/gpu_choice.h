#pragma once

#include <optional>
#include <string>
#include <vector>

#include "convert/visibility.h"
#include "options.h"
#include "query/selection.h"

namespace lsxpu {

// The GPUs that `exec` and `export` work on.
class GpuChoice {
 public:
  struct Result {
    // False if there are too few, unknown if that cannot be told.
    Truth found = Truth::kTrue;
    Devices gpus;
    std::string why_not;
  };

  // `condition` is what the command itself asks of a device. Throws Error.
  GpuChoice(const std::vector<std::string>& selectors, const Options& options,
            const std::string& condition);

  Kinds kinds() const { return selection_.kinds(); }
  Result Choose(const v1::Host& host) const;

 private:
  Selection selection_;
  std::optional<size_t> count_;
};

// A mask may name only usable GPUs, whatever --where says: it must never widen an inherited one.
inline constexpr const char* kMaskable = "gpu and state == usable";

// The variables to set in this process's environment for a program to see exactly `gpus`.
Variables MaskFor(const v1::Host& host, const Devices& gpus);

}  // namespace lsxpu
