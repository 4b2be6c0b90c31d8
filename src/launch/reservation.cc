#include "launch/reservation.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "model/environment.h"
#include "model/error.h"
#include "model/fields.h"
#include "model/strings.h"

namespace lsxpu {

namespace {

// Each lock's path, and a line break. Descriptors do not tell: a parent may keep them to itself.
constexpr const char* kHeldVariable = "LSXPU_HELD_LOCKS";

}  // namespace

bool IsLockedByThisJob(const v1::Device& device) {
  const std::string held = GetEnv(kHeldVariable).value_or("");
  return std::ranges::count(Split(held, '\n'), LockFolder::PathFor(device)) > 0;
}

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
  // Above those that a shell script takes for its own.
  const int first_descriptor = static_cast<int>(std::min(100L, sysconf(_SC_OPEN_MAX) / 2));
  for (const FileDescriptor& lock : locks) {
    if (fcntl(lock.get(), F_DUPFD, first_descriptor) < 0)
      throw Error("cannot keep a lock: " + ErrnoText());
  }
  std::string held = GetEnv(kHeldVariable).value_or("");
  for (const v1::Device* gpu : gpus) held += LockFolder::PathFor(*gpu) + "\n";
  setenv(kHeldVariable, held.c_str(), 1);
  return true;
}

}  // namespace lsxpu
