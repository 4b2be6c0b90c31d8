// Lists of hosts, as Slurm and ClusterShell write them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lsxpu {

inline constexpr size_t kMostListedHosts = 200'000;

// "n[01-03,07],login". Throws Error.
std::vector<std::string> ExpandHostList(std::string_view text);
// Folds only a number at the end of a name, and keeps its padding, which every Slurm takes.
std::string FoldHostList(const std::vector<std::string>& names);
// For pasting into a shell: quoted if a name holds what no host's name does.
std::string PastableHostList(const std::vector<std::string>& names);

}  // namespace lsxpu
