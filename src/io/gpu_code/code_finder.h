#pragma once

#include <functional>
#include <string>

#include "model/gpu_code.h"

namespace lsxpu {

struct WalkListener {
  // Called for each file.
  std::function<void()> progress;
  std::function<void(const std::string&)> warn;
};

// Reads a file, or each in a folder and below it. Throws Error if `path` itself is damaged, or
// neither file nor folder.
CodeSet FindGpuCode(const std::string& path, const WalkListener& listener);

}  // namespace lsxpu
