// The work itself, which runs in a probe's process. Each step says that it has begun, so that a
// hang has a name.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "convert/visibility.h"
#include "exercise/cuda_context.h"
#include "exercise/memory_share.h"
#include "probe/base/reporter.h"
#include "probe/base/sys_dir.h"

namespace lsxpu {

struct Workload {
  std::optional<std::string> driver_dir;
  // Under which CUDA shows only the GPUs to work on.
  Variables mask;
  MemoryShare memory;
  uint64_t largest_copy = uint64_t{64} << 20U;
  // A GPU in exclusive mode may refuse a context without any fault.
  bool exclusive = false;
};

// Runs the steps of the one GPU of the mask, as far as the first that fails.
void ExerciseGpu(const Workload& work, const SysDir& root, Reporter& reporter);

// Copies between GPUs of the mask, and keeps their contexts from one pair to the next.
class PeerCopier {
 public:
  explicit PeerCopier(Workload work) : work_(std::move(work)) {}

  // Reports a finding for each direction, first that from `one`, as far as the first that fails.
  void CopyBothWays(int one, int other, Reporter& reporter);

 private:
  struct Peer {
    CudaContext context;
    Region buffer;
  };

  const DriverLibrary& driver();
  Peer& Open(int ordinal);
  v1::Finding Copy(int from, int to);

  Workload work_;
  std::optional<DriverLibrary> driver_;
  std::map<int, Peer> peers_;
};

}  // namespace lsxpu
