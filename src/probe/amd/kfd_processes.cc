#include "probe/amd/kfd_processes.h"

#include "model/fields.h"

namespace lsxpu {

void ReadKfdProcesses(const SysDir& root, Sighting& gpu) {
  const SysDir all = root.Dir("sys/class/kfd/kfd/proc");
  const auto pids = all.Numbered().If([&](const auto& /*pids*/) { return gpu.driver_id() != 0; });
  if (!Feeds(*gpu.mutable_device(), {&field::kNumProcesses}, pids)) return;
  for (const unsigned pid : *pids) {
    // Every process has this file for every GPU, and loses it when it ends.
    const auto bytes =
        all.Dir(std::to_string(pid)).Number("vram_" + std::to_string(gpu.driver_id())).IfPositive();
    if (bytes.failed() && all.Exists(std::to_string(pid)))
      MarkGap(*gpu.mutable_device(), field::kNumProcesses, bytes.gap());
    if (!bytes) continue;
    v1::Process& process = *gpu.add_processes();
    process.set_pid(pid);
    process.set_memory_used(*bytes);
  }
  if (!IsMarkedFailed(field::kNumProcesses, gpu.device()))
    gpu.mutable_device()->set_num_processes(static_cast<uint32_t>(gpu.processes_size()));
}

}  // namespace lsxpu
