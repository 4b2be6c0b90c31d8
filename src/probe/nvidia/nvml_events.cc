#include "probe/nvidia/nvml_events.h"

namespace lsxpu {

void XidListener::Report(const NvmlGpu& card) {
  constexpr int kMostAtOnce = 10'000;
  const std::scoped_lock lock(mutex_);
  if (set_ == nullptr && card.library().Call(nvml::kCreateEventSet, &set_) != nvml::kSuccess)
    return;
  if (!heard_.contains(card.handle()) && card.Ask(nvml::kRegisterEvents, nvml::kXidEvents, set_))
    return;
  heard_.try_emplace(card.handle());
  nvml::Event event = {};
  for (int i = 0; i < kMostAtOnce &&
                  card.library().Call(nvml::kWaitForEvent, set_, &event, 0) == nvml::kSuccess;
       ++i)
    ++heard_[event.device][static_cast<uint32_t>(event.xid)];
  v1::Device& device = card.device();
  device.set_num_xids(0);
  for (const auto& [code, count] : heard_.at(card.handle())) {
    v1::Xid& xid = *device.add_xids();
    xid.set_code(code);
    xid.set_count(count);
    device.set_num_xids(device.num_xids() + count);
  }
}

}  // namespace lsxpu
