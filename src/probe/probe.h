// The way into the probes.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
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

  // The locks of the job that this process runs in do not count.
  bool own_locks_aside = false;

  // Takes lines that tell how each probe went.
  std::function<void(const std::string&)> debug;
};

// Throws Error for a sysroot or a driver folder that is none. Whatever the hardware does ends up in
// the result. A card of a kind that was not probed is still listed, in the state "unknown".
v1::Host ProbeHost(const ProbeOptions& options);

// The same from a process in between, for a caller that will become another program: a probe that
// cannot be killed then stays no child of that program.
v1::Host ProbeHostApart(const ProbeOptions& options);

class ProbePool;

// Reads a host again and again. The drivers are started once, and each reading has its own
// deadline.
class Sampler {
 public:
  explicit Sampler(ProbeOptions options);
  Sampler(const Sampler&) = delete;
  Sampler& operator=(const Sampler&) = delete;
  ~Sampler();

  // Each is valid until the next reading.
  v1::Host& Read(Needs needs);
  // Of this one, only `fields` are sure to be fresh, which can spare most of the work.
  v1::Host& Read(Needs needs, const Fields& fields);

 private:
  bool RefreshGauges(const Fields& fields);

  ProbeOptions options_;
  std::unique_ptr<ProbePool> pool_;
  v1::Host host_;
};

}  // namespace lsxpu
