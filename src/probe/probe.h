// The way into the probes.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>

#include "lsxpu/v1/inventory.pb.h"
#include "model/vendors.h"

namespace lsxpu {

struct ProbeOptions {
  Needs needs = kEverything;
  std::optional<std::string> sysroot;
  std::optional<std::string> driver_dir;
  // For all probes together.
  std::chrono::milliseconds timeout = std::chrono::seconds(30);

  // Takes lines that tell how each probe went.
  std::function<void(const std::string&)> debug;
};

// Throws Error for a sysroot or a driver folder that is none. Whatever the hardware does ends up in
// the result. A card of a kind that was not probed is still listed, in the state "unknown".
v1::Host ProbeHost(const ProbeOptions& options);

// The same from a process in between, for a caller that will become another program: a probe that
// cannot be killed then stays no child of that program.
v1::Host ProbeHostApart(const ProbeOptions& options);

}  // namespace lsxpu
