#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/error.h"
#include "model/inventory.h"

namespace lsxpu {

// `exec` could not start its program.
class CannotExecute : public Error {
 public:
  CannotExecute(const std::string& message, bool missing) : Error(message), missing_(missing) {}
  bool missing() const { return missing_; }

 private:
  bool missing_;
};

// Pins this process to the allowed CPUs near the GPUs, or says why the affinity stays. Throws
// Error.
std::optional<std::string> BindNear(const Devices& gpus);

// Throws CannotExecute.
[[noreturn]] void ReplaceProcess(std::vector<std::string> program);

}  // namespace lsxpu
