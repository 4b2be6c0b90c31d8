#pragma once

#include <functional>
#include <string>

#include "model/gpu_code.h"

namespace lsxpu {

// Reads a file, or each in a folder and below it. Throws Error if `path` itself is damaged, or
// neither file nor folder.
CodeSet FindGpuCode(const std::string& path, const std::function<void()>& on_each_file);

}  // namespace lsxpu
