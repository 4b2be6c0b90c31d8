#include "probe/base/child_process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <system_error>
#include <thread>
#include <vector>

#include "model/strings.h"

namespace lsxpu {
namespace {

constexpr int kChildPipe = 3;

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
  CloseFrom(kChildPipe + 1);
}

}  // namespace

// glibc has closefrom only from 2.34, and Linux close_range from 5.9.
void CloseFrom(int first) {
  constexpr long kCloseRange = 436;
  if (syscall(kCloseRange, first, ~0U, 0) == 0) return;
  std::vector<int> open;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored))
    open.push_back(ParseInteger<int>(entry.path().filename().string()).value_or(0));
  for (const int fd : open) {
    if (fd >= first) close(fd);
  }
}

ChildProcess::ChildProcess(const std::function<void(int)>& run) {
  std::array<int, 2> ends = {-1, -1};
  const pid_t parent = getpid();
  const pid_t pid =
      socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0 ? fork() : -1;
  pipe_ = FileDescriptor(ends[0]);
  const FileDescriptor writing(ends[1]);
  if (pid < 0) throw std::system_error(errno, std::generic_category(), "cannot start a process");
  if (pid == 0) {
    DetachChild(writing.get(), parent);
    run(kChildPipe);
    // A driver's exit handlers can take as long as its start.
    _exit(0);
  }
  pid_ = pid;
}

void ChildProcess::Kill() const {
  if (pid_) kill(*pid_, SIGKILL);
}

std::optional<int> ChildProcess::Reap(Clock::time_point limit) {
  while (pid_) {
    int status = 0;
    const pid_t gone = waitpid(*pid_, &status, WNOHANG);
    if (gone != 0) pid_.reset();
    if (gone > 0) return status;
    if (Clock::now() >= limit) break;
    std::this_thread::sleep_for(std::chrono::microseconds(20));
  }
  return std::nullopt;
}

}  // namespace lsxpu
