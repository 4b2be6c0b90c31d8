#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace lsxpu {

// Numbers of CPUs, cores or NUMA nodes.
using CpuSet = std::set<unsigned>;

// Eight times what Linux can be built for. A higher number marks a damaged file.
inline constexpr unsigned kMaxCpus = 65536;

// Reads "0-7,16". The empty text is the empty set.
std::optional<CpuSet> ParseCpuList(std::string_view text);
// Reads the kernel's "00000000,000000ff".
std::optional<CpuSet> ParseCpuMask(std::string_view text);
std::string FormatCpuList(const CpuSet& cpus);

CpuSet Intersect(const CpuSet& a, const CpuSet& b);

}  // namespace lsxpu
