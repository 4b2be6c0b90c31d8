#include "probe/base/pool.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstring>
#include <exception>
#include <thread>
#include <vector>

#include "model/printable.h"

namespace lsxpu {
namespace {

using Clock = std::chrono::steady_clock;
using FrameSize = uint32_t;

constexpr int kChildPipe = 3;

void SetOutcome(Findings& findings, v1::Outcome outcome, const std::string& message) {
  findings.set_outcome(outcome);
  findings.set_message(Printable(message));
}

// Leaves the child only its pipe. One that is stuck in the kernel would otherwise hold the
// user's pipeline open for ever.
void DetachChild(int pipe, pid_t parent) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  const rlimit no_core_dump = {};
  setrlimit(RLIMIT_CORE, &no_core_dump);
  dup2(pipe, kChildPipe);
  // A helper that the driver starts must not keep the pipe either.
  fcntl(kChildPipe, F_SETFD, FD_CLOEXEC);
  const int null = open("/dev/null", O_RDWR);
  for (int fd = 0; fd < kChildPipe; ++fd) {
    if (dup2(null, fd) < 0) close(fd);
  }
  closefrom(kChildPipe + 1);
}

[[noreturn]] void RunChild(const ProbePool::Probe& probe) {
  Reporter reporter(kChildPipe);
  try {
    probe(reporter);
  } catch (const std::exception& error) {
    reporter.Conclude(v1::OUTCOME_FAILED, error.what());
  }
  reporter.Conclude(v1::OUTCOME_OK, "");
  reporter.findings().set_finished(true);
  reporter.Publish();
  // A driver's exit handlers can take as long as its start.
  _exit(0);
}

// The child's wait status, if it is gone by `limit`.
std::optional<int> WaitUntil(pid_t& pid, Clock::time_point limit) {
  while (pid > 0) {
    int status = 0;
    const pid_t gone = waitpid(pid, &status, WNOHANG);
    if (gone != 0) pid = -1;
    if (gone > 0) return status;
    if (gone < 0 || Clock::now() >= limit) break;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  return std::nullopt;
}

}  // namespace

void Reporter::Publish() const {
  std::string frame(sizeof(FrameSize), '\0');
  frame += findings_.SerializeAsString();
  const auto size = static_cast<FrameSize>(frame.size() - sizeof(FrameSize));
  std::memcpy(frame.data(), &size, sizeof size);
  WriteAll(pipe_, frame);
}

void Reporter::Conclude(v1::Outcome outcome, const std::string& message) {
  if (findings_.outcome() == v1::OUTCOME_UNSPECIFIED) SetOutcome(findings_, outcome, message);
}

ProbePool::ProbePool(std::chrono::milliseconds timeout)
    : timeout_(timeout), deadline_(Clock::now() + timeout) {}

ProbePool::~ProbePool() {
  for (const Child& child : children_) {
    if (child.pipe) kill(child.pid, SIGKILL);
  }
}

ProbePool::Child* ProbePool::Find(const std::string& name) {
  for (Child& child : children_) {
    if (child.name == name) return &child;
  }
  return nullptr;
}

std::optional<pid_t> ProbePool::Start(const std::string& name, const Probe& probe) {
  if (Find(name) != nullptr) return std::nullopt;
  Child& child = children_.emplace_back();
  child.name = name;
  std::array<int, 2> ends = {-1, -1};
  const pid_t parent = getpid();
  if (pipe2(ends.data(), O_CLOEXEC) == 0) child.pid = fork();
  FileDescriptor reading(ends[0]);
  const FileDescriptor writing(ends[1]);
  if (child.pid == 0) {
    DetachChild(writing.get(), parent);
    RunChild(probe);
  }
  if (child.pid < 0) {
    SetOutcome(child.findings, v1::OUTCOME_FAILED, "cannot start a process: " + ErrnoText());
    return std::nullopt;
  }
  child.pipe = std::move(reading);
  return child.pid;
}

// The pipe closed before the probe had finished.
void ProbePool::Bury(Child& child) {
  child.pipe = FileDescriptor();
  const auto status = WaitUntil(child.pid, Clock::now() + std::chrono::milliseconds(50));
  std::string how = "ended without an answer";
  if (status && WIFSIGNALED(*status)) how = fmt::format("died: {}", strsignal(WTERMSIG(*status)));
  if (status && WIFEXITED(*status))
    how = fmt::format("exited with status {}", WEXITSTATUS(*status));
  SetOutcome(child.findings, v1::OUTCOME_CRASHED, "its process " + how);
}

void ProbePool::Receive(Child& child) {
  std::array<char, 16384> buffer;  // NOLINT(*-member-init): read() fills it.
  const ssize_t count = read(child.pipe.get(), buffer.data(), buffer.size());
  if (count < 0 && errno == EINTR) return;
  if (count <= 0) {
    Bury(child);
    return;
  }
  child.received.append(buffer.data(), static_cast<size_t>(count));
  for (FrameSize size = 0; child.received.size() >= sizeof size;) {
    std::memcpy(&size, child.received.data(), sizeof size);
    if (child.received.size() - sizeof size < size) break;
    Findings latest;
    if (latest.ParseFromString(child.received.substr(sizeof size, size))) {
      child.findings = std::move(latest);
    }
    child.received.erase(0, sizeof size + size);
  }
  if (child.findings.finished()) child.pipe = FileDescriptor();
}

// Serves every child, so that none stalls on a full pipe. False once the deadline has passed and
// nothing is left to read.
bool ProbePool::Poll() {
  using std::chrono::milliseconds;
  std::vector<pollfd> pipes;
  for (const Child& child : children_) pipes.push_back({child.pipe.get(), POLLIN, 0});
  const auto left = std::chrono::ceil<milliseconds>(deadline_ - Clock::now());
  const int ready =
      poll(pipes.data(), pipes.size(), static_cast<int>(std::max(left, milliseconds(0)).count()));
  for (size_t i = 0; i < pipes.size(); ++i) {
    if (pipes[i].revents != 0) Receive(children_[i]);
  }
  return left > milliseconds(0) || (ready > 0 && left > milliseconds(-100));
}

Findings ProbePool::Wait(const std::string& name) {
  Child* child = Find(name);
  if (child == nullptr) {
    Findings skipped;
    skipped.set_outcome(v1::OUTCOME_SKIPPED);
    return skipped;
  }
  while (child->pipe && Poll()) {
  }
  if (child->pipe) {
    kill(child->pid, SIGKILL);
    child->pipe = FileDescriptor();
    SetOutcome(child->findings, v1::OUTCOME_TIMED_OUT,
               fmt::format("no answer within {} s", static_cast<double>(timeout_.count()) / 1e3));
  }
  return child->findings;
}

void ProbePool::Reap() {
  using std::chrono::milliseconds;
  const auto limit = std::min(Clock::now() + milliseconds(2000), deadline_ + milliseconds(200));
  for (Child& child : children_) WaitUntil(child.pid, limit);
}

}  // namespace lsxpu
