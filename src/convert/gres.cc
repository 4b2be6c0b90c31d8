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
  return FormatCpuList(cores);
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
  return line + "\n";
}

}  // namespace

std::string ToGresLines(const v1::Host& host, const Devices& gpus) {
  std::string lines;
  for (const v1::Device* gpu : gpus) lines += GresLine(*gpu, host);
  return lines;
}

}  // namespace lsxpu
