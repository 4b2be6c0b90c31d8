#include "convert/gres.h"

#include <fmt/format.h>

#include "model/cpu_list.h"
#include "model/error.h"
#include "model/host_list.h"
#include "model/inventory.h"
#include "model/strings.h"

namespace lsxpu {
namespace {

// Blanks, =, # and brackets all mean something in Slurm's files.
std::string SlurmWord(std::string_view text) {
  std::string word;
  for (const char c : text) word += IsLetter(c) || IsDigit(c) || c == '-' ? c : '_';
  return word;
}

// Slurm sets a node invalid whose Cores cover part of a socket.
CpuSet WholeSockets(const CpuSet& cores, const v1::Device* cpu) {
  if (cpu == nullptr || cpu->num_packages() == 0 || cpu->num_cores() % cpu->num_packages() != 0 ||
      cpu->num_cores() > kMaxCpus)
    return {};
  const unsigned per_socket = std::max(cpu->num_cores() / cpu->num_packages(), 1U);
  std::set<unsigned> sockets;
  for (const unsigned core : cores) sockets.insert(core / per_socket);
  CpuSet whole;
  for (unsigned core = 0; core < cpu->num_cores(); ++core) {
    if (sockets.contains(core / per_socket)) whole.insert(core);
  }
  return whole;
}

// Slurm counts cores, socket by socket, and not the kernel's CPUs.
std::string SlurmCores(const v1::Device& gpu, const v1::Host& host, bool numa_as_socket) {
  const CpuSet nearby = ParseCpuList(gpu.local_cpus()).value_or(CpuSet());
  CpuSet cores;
  for (const v1::NumaNode& node : host.numa_nodes()) {
    const bool local =
        nearby.empty() ? gpu.has_numa_node() && node.id() == gpu.numa_node()
                       : !Intersect(nearby, ParseCpuList(node.cpus()).value_or(CpuSet())).empty();
    if (local) cores.merge(ParseCpuList(node.cores()).value_or(CpuSet()));
  }
  return FormatCpuList(numa_as_socket ? cores : WholeSockets(cores, FindCpu(host)));
}

}  // namespace

void GresConf::Add(const v1::Host& host, const Devices& gpus) {
  std::map<std::string, size_t> counts;
  // By all that a line says but the number of the file.
  std::map<std::pair<std::string, std::string>, CpuSet> minors;
  for (const v1::Device* gpu : gpus) {
    if (IsSlice(*gpu))
      throw Error(
          gpu->name() + " is a MIG slice, which needs device files that only Slurm looks up",
          "put AutoDetect=nvml into gres.conf for this node");
    const std::string type = SlurmWord(Lower(gpu->model()));
    ++counts[type.empty() ? "gpu" : "gpu:" + type];
    const std::string cores = SlurmCores(*gpu, host, numa_as_socket_);
    // Without a flag Slurm sets every vendor's mask, and ROCm applies two of them one after the
    // other.
    const char* flags =
        KindOf(*gpu) == v1::KIND_ROCM ? " Flags=amd_gpu_env" : " Flags=nvidia_gpu_env";
    minors[{fmt::format("Name=gpu{}{} File={}", type.empty() ? "" : " Type=", type,
                        VendorOf(*gpu).node_prefix),
            (cores.empty() ? "" : " Cores=" + cores) + flags}]
        .insert(gpu->device_minor());
  }
  // Slurm wants the files in rising order, so a line takes only a run of them.
  std::map<std::pair<std::string, unsigned>, std::string> lines;
  for (const auto& [text, numbers] : minors) {
    const std::string runs = FormatCpuList(numbers);
    for (const std::string_view run : Split(runs, ',')) {
      lines[{text.first.substr(text.first.rfind('=')),
             ParseInteger<unsigned>(Split(run, '-').front()).value_or(0)}] =
          text.first + (Contains(run, "-") ? fmt::format("[{}]", run) : std::string(run)) +
          text.second;
    }
  }
  Node node;
  for (const auto& [first, line] : lines) node.lines.push_back(line);
  for (const auto& [name, count] : counts)
    node.counts += fmt::format("{}{}:{}", node.counts.empty() ? "" : ",", name, count);
  // Slurm names a node by the short form of its host name.
  const std::string name = SlurmWord(Split(host.name(), '.').front());
  if (!names_.insert(name).second)
    throw Error("two hosts would both be the node " + name, "export each with --host");
  hosts_[node].push_back(name);
}

std::string GresConf::Text() const {
  std::string text;
  for (const auto& [node, hosts] : hosts_) {
    const std::string names = FoldHostList(hosts);
    text += fmt::format("# slurm.conf: NodeName={} Gres={}\n", names, node.counts);
    for (const std::string& line : node.lines) text += fmt::format("NodeName={} {}\n", names, line);
  }
  return text;
}

}  // namespace lsxpu
