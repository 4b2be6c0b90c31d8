#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "probe/base/pool.h"

namespace lsxpu {

// What a back end works with. All of it outlives the back end.
struct Site {
  // For a quick look only: what can block belongs in a probe.
  const SysDir& root;
  Needs needs;
  // The only folder from which driver libraries may be loaded.
  const std::optional<std::string>& driver_dir;
  ProbePool& pool;
};

// The GPUs and accelerators that PCI shows of one back end's kinds.
using PciCards = std::vector<v1::Device>;

// All that finds the devices of one vendor. It is started only if the question needs its kinds.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  virtual Kinds kinds() const = 0;

  // Before PCI has answered, for a probe that is slow or does not need it.
  virtual void StartEarly() {}
  virtual void Start(const PciCards& /*cards*/) {}

  // Waits for its probes, joins them, and adds each device with its state. Reads nothing. If the
  // back end was not started, `cards` are still added, in the state "unknown".
  virtual void Merge(const PciCards& cards, v1::Host& host) = 0;

  // After Merge: whether its driver numbers processes as this one does, even in a container.
  virtual bool gives_own_pids() const { return false; }
};

}  // namespace lsxpu
