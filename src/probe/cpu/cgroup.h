// The limits that cgroups, of version 1 or 2, put on this process.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "model/cpu_list.h"
#include "probe/base/sys_dir.h"

namespace lsxpu {

template <typename T>
struct CgroupLimit {
  // The tightest limit among the visible ancestors. A cgroup namespace hides the others.
  std::optional<T> value;
  // The file that sets it, or the one that is damaged.
  std::string file;
  // A file could not be understood, so neither a value nor its absence can be trusted.
  bool damaged = false;
};

struct CgroupLimits {
  CgroupLimit<CpuSet> cpuset;
  // In CPUs.
  CgroupLimit<double> cpu_quota;
  // In bytes.
  CgroupLimit<uint64_t> memory;
};

CgroupLimits ReadCgroupLimits(const SysDir& root);

}  // namespace lsxpu
