#include "convert/gres.h"

#include "model/cpu_list.h"
#include "model/error.h"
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
std::string SlurmCores(const v1::Device& gpu, const v1::Host& host) {
  const CpuSet nearby = ParseCpuList(gpu.local_cpus()).value_or(CpuSet());
  CpuSet cores;
  for (const v1::NumaNode& node : host.numa_nodes()) {
    const bool local =
        nearby.empty() ? gpu.has_numa_node() && node.id() == gpu.numa_node()
                       : !Intersect(nearby, ParseCpuList(node.cpus()).value_or(CpuSet())).empty();
    if (local) cores.merge(ParseCpuList(node.cores()).value_or(CpuSet()));
  }
  return FormatCpuList(WholeSockets(cores, FindCpu(host)));
}

std::string GresLine(const v1::Device& gpu, const v1::Host& host) {
  if (IsSlice(gpu)) {
    throw Error(gpu.name() + " is a MIG slice, which needs device files that only Slurm looks up",
                "put AutoDetect=nvml into gres.conf for this node");
  }
  // Slurm names a node by the short form of its host name.
  std::string line = "NodeName=" + SlurmWord(Split(host.name(), '.').front()) + " Name=gpu";
  if (gpu.has_model()) line += " Type=" + SlurmWord(Lower(gpu.model()));
  line += " File=" + DeviceNodeOf(gpu);
  if (const std::string cores = SlurmCores(gpu, host); !cores.empty()) line += " Cores=" + cores;
  // Without a flag Slurm sets every vendor's mask, and ROCm applies two of them one after the
  // other.
  return line + (KindOf(gpu) == v1::KIND_ROCM ? " Flags=amd_gpu_env\n" : " Flags=nvidia_gpu_env\n");
}

}  // namespace

std::string ToGresLines(const v1::Host& host, const Devices& gpus) {
  std::string lines;
  for (const v1::Device* gpu : gpus) lines += GresLine(*gpu, host);
  return lines;
}

}  // namespace lsxpu
