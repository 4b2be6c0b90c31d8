// /proc/cpuinfo, which every architecture spells its own way.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lsxpu {

struct CpuInfo {
  static CpuInfo Parse(std::string_view text);

  std::optional<std::string> vendor;
  std::optional<std::string> vendor_id;
  // By CPU number.
  std::map<unsigned, std::string> models;
  // Those that every CPU has. The kernel leaves out what it has not enabled.
  std::vector<std::string> flags;
  // As far as the file gives it away.
  std::optional<std::string> architecture;
  std::optional<uint32_t> nominal_mhz;
  // s390 names its shared cache only here.
  std::optional<uint64_t> l3_cache_size;
};

// "x86-64-v3", or nothing for another architecture's flags.
std::optional<std::string> IsaLevel(const std::vector<std::string>& flags);

}  // namespace lsxpu
