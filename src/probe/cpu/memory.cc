#include "probe/cpu/memory.h"

#include <algorithm>
#include <map>

#include "model/pci_address.h"

namespace lsxpu {
namespace {

constexpr const char* kNodeDir = "sys/devices/system/node";

std::optional<uint64_t> MeminfoBytes(std::string_view meminfo, std::string_view key) {
  constexpr uint64_t kMostKib = uint64_t{1} << 43U;
  const auto words = Words(FindValue(meminfo, key).value_or(""));
  if (words.size() != 2 || words[1] != "kB") return std::nullopt;
  const auto kib = ParseInteger<uint64_t>(words[0]);
  return kib && *kib < kMostKib ? std::optional(*kib * 1024) : std::nullopt;
}

std::optional<uint64_t> NodeBytes(const SysDir& nodes, unsigned id, const std::string& key) {
  const std::string number = std::to_string(id);
  return MeminfoBytes(nodes.Dir("node" + number).Read("meminfo"), "Node " + number + " " + key);
}

// On POWER9 and Grace the driver puts each GPU's memory online as a node.
std::map<unsigned, std::string> GpusByNode(const SysDir& root) {
  std::map<unsigned, std::string> gpus;
  const SysDir listed = root.Dir("proc/driver/nvidia/gpus");
  for (const SysDir::Entry& entry : listed.Entries()) {
    const std::string status = listed.Dir(entry.name).Read("numa_status");
    const auto node = ParseInteger<unsigned>(FindValue(status, "Node").value_or(""));
    const auto address = PciAddress::Parse(entry.name);
    if (node && address) gpus[*node] = address->ToString();
  }
  return gpus;
}

// A node's own list may include CPUs that are offline.
void SetNodeCpus(v1::NumaNode& node, const CpuSet& listed, const std::vector<Core>& cores) {
  CpuSet online;
  CpuSet logical_cores;
  for (unsigned i = 0; i < cores.size(); ++i) {
    if (!listed.contains(*cores[i].cpus.begin())) continue;
    logical_cores.insert(i);
    online.insert(cores[i].cpus.begin(), cores[i].cpus.end());
  }
  node.set_cpus(FormatCpuList(cores.empty() ? listed : online));
  if (!cores.empty()) node.set_cores(FormatCpuList(logical_cores));
}

}  // namespace

v1::NumaNode WholeMachineNode(const std::vector<Core>& cores, const v1::Device& cpu) {
  v1::NumaNode node;
  node.set_id(0);
  SetNodeCpus(node, CpusOf(cores), cores);
  if (cpu.has_memory_size()) node.set_memory_size(cpu.memory_size());
  return node;
}

std::vector<v1::NumaNode> ReadNumaNodes(const SysDir& root, const std::vector<Core>& cores) {
  const SysDir dir = root.Dir(kNodeDir);
  const auto online = dir.CpuList("online");
  const auto gpus = GpusByNode(root);
  std::vector<v1::NumaNode> nodes;
  for (const unsigned id : dir.Numbered("node")) {
    if (id >= kMaxCpus || (online && !online->contains(id))) continue;
    v1::NumaNode& node = nodes.emplace_back();
    node.set_id(id);
    if (const auto size = NodeBytes(dir, id, "MemTotal")) node.set_memory_size(*size);
    const auto cpus = dir.Dir("node" + std::to_string(id)).Cpus("cpulist", "cpumap");
    if (gpus.contains(id) && (!cpus || cpus->empty())) node.set_gpu(gpus.at(id));
    if (cpus) SetNodeCpus(node, *cpus, cores);
  }
  return nodes;
}

void ReadHostMemory(const SysDir& root, const std::vector<v1::NumaNode>& nodes,
                    v1::Device& device) {
  const std::string meminfo = root.Read("proc/meminfo");
  auto total = MeminfoBytes(meminfo, "MemTotal");
  auto available = MeminfoBytes(meminfo, "MemAvailable");
  if (!total && !nodes.empty() && std::ranges::all_of(nodes, &v1::NumaNode::has_memory_size)) {
    total = 0;
    for (const v1::NumaNode& node : nodes) *total += node.memory_size();
  }
  const auto subtract = [](std::optional<uint64_t>& from, std::optional<uint64_t> part) {
    from = from && part && *part <= *from ? std::optional(*from - *part) : std::nullopt;
  };
  for (const v1::NumaNode& node : nodes) {
    if (!node.has_gpu()) continue;
    subtract(total, node.has_memory_size() ? std::optional(node.memory_size()) : std::nullopt);
    subtract(available, NodeBytes(root.Dir(kNodeDir), node.id(), "MemFree"));
  }
  if (total && *total > 0) device.set_memory_size(*total);
  if (available) device.set_memory_free(*available);
}

}  // namespace lsxpu
