#include "launch/reservation.h"

#include <fcntl.h>

#include <chrono>
#include <thread>

#include "model/error.h"
#include "model/fields.h"

namespace lsxpu {

Reservation::Reservation() : folder_(true) {
  // A turn takes a millisecond, unless its process was stopped in it.
  constexpr auto kPatience = std::chrono::seconds(30);
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  for (turn_ = folder_.Take("turn"); !turn_; turn_ = folder_.Take("turn")) {
    if (std::chrono::steady_clock::now() > deadline)
      throw Error("another process has kept the lock folder to itself for 30s",
                  "is an lsxpu stopped?");
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

void Reservation::Refresh(v1::Host& host) const {
  for (v1::Device& device : *host.mutable_devices()) {
    if (!IsGpu(device)) continue;
    const Answer<bool> held = folder_.IsHeld(device);
    if (!held) throw Error(held.gap().reason);
    device.set_locked(*held);
    if (*held) device.set_idle(false);
  }
}

bool Reservation::Take(const Devices& gpus) const {
  std::vector<FileDescriptor> locks;
  for (const v1::Device* gpu : gpus) {
    if (!locks.emplace_back(folder_.Take(LockFolder::NameFor(*gpu)))) return false;
  }
  // Well above those that a shell script takes for its own.
  constexpr int kFirstDescriptor = 100;
  for (const FileDescriptor& lock : locks) {
    if (fcntl(lock.get(), F_DUPFD, kFirstDescriptor) < 0)
      throw Error("cannot keep a lock: " + ErrnoText());
  }
  return true;
}

}  // namespace lsxpu
