#include "probe/cpu/cpu_topology.h"

#include <hwloc.h>

#include <cstdlib>
#include <memory>
#include <stdexcept>
#include <utility>

#include "probe/cpu/hwloc_guard.h"

namespace lsxpu {
namespace {

using Topology = std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)>;

// hwloc takes these settings only from the environment, where the user may have left others.
void ConfigureHwloc(const SysDir& root) {
  clearenv();
  // Plugins load OpenCL and X11, and the x86 back end would mix this CPU into a sysroot.
  setenv("HWLOC_PLUGINS_PATH", "", 1);
  setenv("HWLOC_COMPONENTS", "linux,stop", 1);
  // The cgroup probe reads the cpuset, since it must name the file and stay inside the sysroot.
  setenv("HWLOC_ALLOW", "all", 1);
  if (!root.live()) setenv("HWLOC_FSROOT", root.path().c_str(), 1);
}

Topology LoadTopology(const SysDir& root) {
  hwloc_topology_t raw = nullptr;
  if (hwloc_topology_init(&raw) != 0) throw std::runtime_error("hwloc cannot start");
  Topology topology(raw, hwloc_topology_destroy);
  hwloc_topology_set_flags(
      raw, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED | HWLOC_TOPOLOGY_FLAG_NO_DISTANCES |
               HWLOC_TOPOLOGY_FLAG_NO_MEMATTRS | HWLOC_TOPOLOGY_FLAG_NO_CPUKINDS);
  hwloc_topology_set_type_filter(raw, HWLOC_OBJ_DIE, HWLOC_TYPE_FILTER_KEEP_NONE);
  hwloc_topology_set_type_filter(raw, HWLOC_OBJ_GROUP, HWLOC_TYPE_FILTER_KEEP_NONE);
  if (HwlocGuard(root).Run([&] { return hwloc_topology_load(raw); }) != 0)
    throw std::runtime_error("hwloc cannot read the CPU topology");
  return topology;
}

}  // namespace

std::vector<Core> ReadCores(const SysDir& root) {
  ConfigureHwloc(root);
  const Topology topology = LoadTopology(root);
  std::vector<Core> cores;
  // Not by hwloc's own index, which starts anew for cores that lie at another depth of its tree.
  const hwloc_obj* last_core = nullptr;
  std::vector<const hwloc_obj*> packages;
  for (hwloc_obj_t cpu = hwloc_get_obj_by_type(topology.get(), HWLOC_OBJ_PU, 0); cpu != nullptr;
       cpu = cpu->next_cousin) {
    const auto* core = hwloc_get_ancestor_obj_by_type(topology.get(), HWLOC_OBJ_CORE, cpu);
    const auto* package = hwloc_get_ancestor_obj_by_type(topology.get(), HWLOC_OBJ_PACKAGE, cpu);
    // hwloc passes over a file that it cannot parse, and the counts would be short.
    if (core == nullptr || package == nullptr) {
      throw std::runtime_error("/sys/devices/system/cpu gives no core or no package for CPU " +
                               std::to_string(cpu->os_index));
    }
    if (std::exchange(last_core, core) != core) cores.emplace_back();
    if (packages.empty() || packages.back() != package) packages.push_back(package);
    Core& entry = cores.back();
    entry.cpus.insert(cpu->os_index);
    entry.package = static_cast<unsigned>(packages.size() - 1);
    for (const hwloc_obj* above = cpu; above != nullptr; above = above->parent) {
      if (hwloc_obj_type_is_dcache(above->type) == 0 || above->attr->cache.size == 0) continue;
      const unsigned index = above->attr->cache.depth - 1;
      if (index < entry.caches.size()) entry.caches[index] = above->attr->cache.size;
    }
  }
  return cores;
}

CpuSet CpusOf(const std::vector<Core>& cores) {
  CpuSet cpus;
  for (const Core& core : cores) cpus.insert(core.cpus.begin(), core.cpus.end());
  return cpus;
}

}  // namespace lsxpu
