#include "probe/cpu/memory.h"

#include <algorithm>
#include <map>

#include "model/pci_address.h"
#include "model/vendors.h"

namespace lsxpu {
namespace {

constexpr const char* kNodeDir = "sys/devices/system/node";

Answer<uint64_t> MeminfoBytes(const SysDir& dir, const std::string& key) {
  constexpr uint64_t kMostKib = uint64_t{1} << 43U;
  return dir.Parsed("meminfo", [&](std::string_view meminfo) -> std::optional<uint64_t> {
    const auto words = Words(FindValue(meminfo, key).value_or(""));
    if (words.size() != 2 || words[1] != "kB") return std::nullopt;
    const auto kib = ParseInteger<uint64_t>(words[0]);
    return kib && *kib < kMostKib ? std::optional(*kib * 1024) : std::nullopt;
  });
}

Answer<uint64_t> NodeBytes(const SysDir& nodes, unsigned id, const std::string& key) {
  const std::string number = std::to_string(id);
  return MeminfoBytes(nodes.Dir("node" + number), "Node " + number + " " + key);
}

// On POWER9 and Grace the driver puts each GPU's memory online as a node.
std::map<unsigned, std::string> GpusByNode(const SysDir& root) {
  std::map<unsigned, std::string> gpus;
  for (const Vendor& vendor : Vendors()) {
    if (vendor.card_list.empty()) continue;
    const SysDir listed = root.Dir(std::string(vendor.card_list));
    for (const SysDir::Entry& entry : listed.Entries().Required()) {
      const std::string status = listed.Dir(entry.name).Text("numa_status").ValueOr("");
      const auto node = ParseInteger<unsigned>(FindValue(status, "Node").value_or(""));
      const auto address = PciAddress::Parse(entry.name);
      if (node && address) gpus[*node] = address->ToString();
    }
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
  const auto online = dir.Parsed("online", ParseCpuList);

  std::vector<v1::NumaNode> nodes;
  for (const unsigned id : dir.Numbered("node").Required()) {
    if (id >= kMaxCpus || (online && !online->contains(id))) continue;
    v1::NumaNode& node = nodes.emplace_back();
    node.set_id(id);
    if (const auto size = NodeBytes(dir, id, "MemTotal")) node.set_memory_size(*size);
    const auto cpus = dir.Dir("node" + std::to_string(id)).Cpus("cpulist", "cpumap");
    if (!cpus || cpus->empty()) {
      const auto gpus = GpusByNode(root);
      if (gpus.contains(id)) node.set_gpu(gpus.at(id));
    }
    if (cpus) SetNodeCpus(node, *cpus, cores);
  }
  return nodes;
}

void ReadHostMemory(const SysDir& root, const std::vector<v1::NumaNode>& nodes,
                    v1::Device& device) {
  const SysDir proc = root.Dir("proc");
  Answer<uint64_t> total = MeminfoBytes(proc, "MemTotal")
                               .OrElse([&]() -> Answer<uint64_t> {
                                 uint64_t sum = 0;
                                 for (const v1::NumaNode& node : nodes) {
                                   if (!node.has_memory_size()) return Gap();
                                   sum += node.memory_size();
                                 }
                                 return sum;
                               })
                               .IfPositive();
  Answer<uint64_t> available = MeminfoBytes(proc, "MemAvailable");
  // Kernels before 3.14 have no such line.
  if (const auto text = proc.Text("meminfo");
      !available && text && !Contains(*text, "MemAvailable"))
    available = Gap();

  const auto subtract = [&](Answer<uint64_t>& from, unsigned node, const std::string& key) {
    from = from.Then([&](uint64_t whole) {
      return NodeBytes(root.Dir(kNodeDir), node, key)
          .If([&](uint64_t part) { return part <= whole; })
          .Map([&](uint64_t part) { return whole - part; });
    });
  };
  for (const v1::NumaNode& node : nodes) {
    if (!node.has_gpu()) continue;
    subtract(total, node.id(), "MemTotal");
    subtract(available, node.id(), "MemFree");
  }
  Record(device, field::kMemorySize, total);
  Record(device, field::kMemoryFree, available);
}

Answer<uint64_t> ReservedHugePages(const SysDir& root) {
  const SysDir proc = root.Dir("proc");
  // Kernels before 4.16 have no such line.
  return proc.Text("meminfo")
      .If([](const std::string& text) { return Contains(text, "Hugetlb:"); })
      .Then([&](const std::string& /*text*/) { return MeminfoBytes(proc, "Hugetlb"); });
}

}  // namespace lsxpu
