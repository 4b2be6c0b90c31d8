#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "model/inventory.h"

namespace lsxpu {

// A process of mpirun or srun, among those of its node.
struct Rank {
  // Throws Error if no launcher has set it.
  static Rank FromEnvironment();

  size_t number = 0;
  // How many there are on this node, if the launcher tells.
  std::optional<size_t> count;
};

// Pins this process to the allowed CPUs near the GPUs, or says why the affinity stays. The ranks
// whose GPUs are near the same CPUs divide them; `of_ranks` is empty without ranks. Throws Error.
std::optional<std::string> BindNear(const Devices& gpus, const Devices& of_ranks);

}  // namespace lsxpu
