#pragma once

#include <vector>

#include "model/inventory.h"
#include "probe/base/lock_folder.h"

namespace lsxpu {

// By an `exec` that this process descends from.
bool IsLockedByThisJob(const v1::Device& device);

// One attempt to lock GPUs. While it lasts no other is made, so that two jobs never choose the same
// card, and none fails over a lock that another is about to give back. Every method throws Error.
class Reservation {
 public:
  Reservation();

  // Brings `locked` up to date.
  void Refresh(v1::Host& host) const;
  // All or none. The descriptors stay open in the program that this process becomes.
  bool Take(const Devices& gpus) const;

 private:
  LockFolder folder_;
  FileDescriptor turn_;
};

}  // namespace lsxpu
