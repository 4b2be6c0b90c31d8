#pragma once

#include <map>
#include <mutex>

#include "probe/nvidia/nvml_gpu.h"

namespace lsxpu {

// The Xids that NVML tells of, which any user may hear, though only from when it starts to listen.
class XidListener {
 public:
  // Starts to listen to the card, or gives it the Xids since then.
  void Report(const NvmlGpu& card);

 private:
  std::mutex mutex_;
  nvml::EventSet set_ = nullptr;
  // The count of each code, for the cards that it listens to.
  std::map<nvml::Device, std::map<uint32_t, uint32_t>> heard_;
};

}  // namespace lsxpu
