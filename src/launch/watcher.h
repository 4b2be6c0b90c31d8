#pragma once

#include <chrono>

#include "launch/usage.h"
#include "probe/base/child_process.h"
#include "probe/probe.h"

namespace lsxpu {

// Reads the GPUs while a job runs, in a process of its own, so that no driver holds up the job.
class Watcher {
 public:
  // `start` is the reading on which `gpus` were chosen.
  Watcher(const ProbeOptions& options, const v1::Host& start, const Devices& gpus);

  // Once the job has ended. Waits no longer than this for the last reading.
  v1::UsageReport Finish(std::chrono::duration<double> patience);

 private:
  ChildProcess::Clock::time_point began_ = ChildProcess::Clock::now();
  UsageTally tally_;
  ChildProcess process_;
};

}  // namespace lsxpu
