#pragma once

#include <optional>
#include <string>
#include <vector>

namespace lsxpu {

// What to write in place of a flag of nvidia-smi. `words` are the whole command line.
std::optional<std::string> HintForSmiFlag(const std::string& flag,
                                          const std::vector<std::string>& words);

}  // namespace lsxpu
