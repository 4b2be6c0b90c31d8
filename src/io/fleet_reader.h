#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "io/format.h"
#include "lsxpu/v1/inventory.pb.h"
#include "model/passed_over.h"

namespace lsxpu {

struct FleetOptions {
  // Files, folders, or "-".
  std::vector<std::string> paths;
  // Else each file's extension tells.
  std::optional<Format> format;
  int standard_input = -1;
  std::function<void(const std::string&)> warn;
};

// Hands over each host in the order of the input, while other threads parse those that follow.
// Throws Error for bad input, for a file without hosts, and for a host that is named twice. Returns
// the files of folders that it did not read.
PassedOver ReadFleet(const FleetOptions& options, const std::function<void(v1::Host&)>& visit);

}  // namespace lsxpu
