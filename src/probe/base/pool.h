// Runs each probe in a child process. A wedged driver leaves its caller unkillable, a broken one
// crashes it or prints to its stdout, and CUDA cannot be used after a fork: none of that may
// happen to the process that answers the user.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <deque>
#include <functional>
#include <optional>
#include <string>

#include "lsxpu/internal/probe.pb.h"
#include "model/file_descriptor.h"

namespace lsxpu {

using internal::Findings;
using internal::Sighting;

// A probe's way to its parent.
class Reporter {
 public:
  explicit Reporter(int pipe) : pipe_(pipe) {}

  Findings& findings() { return findings_; }
  // Sends the findings so far, which then outlive a later hang or crash.
  void Publish() const;
  // Records how the probe ends. The first such call counts, and the probe may go on after it.
  void Conclude(v1::Outcome outcome, const std::string& message);

 private:
  int pipe_;
  Findings findings_;
};

// Probes that run side by side against one deadline.
class ProbePool {
 public:
  using Probe = std::function<void(Reporter&)>;

  explicit ProbePool(std::chrono::milliseconds timeout);
  ProbePool(const ProbePool&) = delete;
  ProbePool& operator=(const ProbePool&) = delete;
  // Kills what still runs, and waits for nothing.
  ~ProbePool();

  // Returns the new process. There is none if a probe of that name has been started before.
  std::optional<pid_t> Start(const std::string& name, const Probe& probe);
  // Waits until the probe ends or the deadline passes. One that was never started is "skipped".
  Findings Wait(const std::string& name);
  // Gives the children a moment to be gone, so that a command that replaces this process does not
  // inherit them.
  void Reap();

 private:
  struct Child {
    std::string name;
    pid_t pid = -1;
    FileDescriptor pipe;
    std::string received;
    Findings findings;
  };

  Child* Find(const std::string& name);
  bool Poll();
  static void Receive(Child& child);
  static void Bury(Child& child);

  std::chrono::milliseconds timeout_;
  std::chrono::steady_clock::time_point deadline_;
  std::deque<Child> children_;
};

}  // namespace lsxpu
