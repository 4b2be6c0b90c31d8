#include "probe/cpu/hwloc_guard.h"

#include <algorithm>
#include <stdexcept>

namespace lsxpu {
namespace {

using EntryKind = SysDir::Entry::Type;

[[noreturn]] void RefuseEntry(const SysDir& dir, const std::string& name, const char* what) {
  throw std::runtime_error(dir.Resolve(".").value_or("") + "/" + name + " " + what);
}

// hwloc follows none of these, and a large machine has thousands.
bool IsIgnoredByHwloc(std::string_view name) {
  if (name == "subsystem" || name == "power") return true;
  return (ConsumePrefix(name, "memory") || ConsumePrefix(name, "cpu")) &&
         ParseInteger<unsigned>(name);
}

void VetTree(const SysDir& dir, int depth);

void VetEntry(const SysDir& dir, const SysDir::Entry& entry, int depth) {
  if (entry.type == EntryKind::kFile) return;
  if (entry.type == EntryKind::kSpecial) RefuseEntry(dir, entry.name, "is not a regular file");
  if (entry.type == EntryKind::kLink) {
    if (dir.LeadsOutside(entry.name)) RefuseEntry(dir, entry.name, "is a link out of the sysroot");
    const bool special = dir.Text(entry.name).gap().error == ENXIO && !dir.Dir(entry.name);
    if (special) RefuseEntry(dir, entry.name, "is not a regular file");
  }
  if (depth > 0) VetTree(dir.Dir(entry.name), depth - 1);
}

void VetTree(const SysDir& dir, int depth) {
  for (const SysDir::Entry& entry : dir.Entries().ValueOr({})) {
    if (!IsIgnoredByHwloc(entry.name)) VetEntry(dir, entry, depth);
  }
}

void VetNamed(const SysDir& dir, std::initializer_list<std::string_view> names, int depth) {
  for (const SysDir::Entry& entry : dir.Entries().ValueOr({})) {
    if (std::ranges::find(names, entry.name) != names.end()) VetEntry(dir, entry, depth);
  }
}

// Also bounds the numbers, by which hwloc sizes its bitmaps.
std::vector<unsigned> VetNumbering(const SysDir& dir, const std::string& prefix) {
  VetNamed(dir, {"online"}, 0);
  if (dir.Exists("online") && dir.Parsed("online", ParseCpuList).ValueOr({}).empty()) {
    RefuseEntry(dir, "online", "is not a list of numbers");
  }
  std::vector<unsigned> numbers = dir.Numbered(prefix).Required();
  if (!numbers.empty() && numbers.back() >= kMaxCpus) {
    RefuseEntry(dir, prefix + std::to_string(numbers.back()), "has an impossible number");
  }
  return numbers;
}

}  // namespace

void RequireSafeForHwloc(const SysDir& root) {
  for (const char* path : {"proc", "sys/devices/system/cpu", "sys/devices/system/node"}) {
    if (root.LeadsOutside(path)) RefuseEntry(root, path, "is a link out of the sysroot");
  }
  VetNamed(root.Dir("proc"), {"cpuinfo", "meminfo", "hwloc-nofile-info"}, 0);

  const SysDir cpus = root.Dir("sys/devices/system/cpu");
  for (const unsigned number : VetNumbering(cpus, "cpu")) {
    const std::string name = "cpu" + std::to_string(number);
    const SysDir cpu = cpus.Dir(name);
    if (!cpu && cpus.LeadsOutside(name)) RefuseEntry(cpus, name, "is a link out of the sysroot");
    VetNamed(cpu, {"online", "topology", "cache"}, 2);
  }

  const SysDir nodes = root.Dir("sys/devices/system/node");
  VetNumbering(nodes, "node");
  VetTree(nodes, 3);
  for (const char* path : {"sys/kernel/mm/hugepages", "proc/driver/nvidia/gpus"}) {
    VetTree(root.Dir(path), 1);
  }
  for (const char* path : {"sys/devices/virtual/dmi/id", "sys/class/dmi/id"}) {
    VetTree(root.Dir(path), 0);
  }
}

}  // namespace lsxpu
