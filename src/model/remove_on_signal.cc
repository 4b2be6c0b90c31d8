#include "model/remove_on_signal.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <initializer_list>

namespace lsxpu {
namespace {

std::atomic<const char*> doomed_file;

void RemoveDoomedFile(int signal) {
  if (const char* path = doomed_file) unlink(path);
  std::raise(signal);
}

}  // namespace

void RemoveOnSignal(const char* path) {
  doomed_file = path;
  if (path == nullptr) return;
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ}) {
    struct sigaction action = {};
    if (sigaction(signal, nullptr, &action) != 0 || action.sa_handler == SIG_IGN) continue;
    action.sa_handler = RemoveDoomedFile;
    action.sa_flags = SA_RESETHAND;
    sigaction(signal, &action, nullptr);
  }
}

}  // namespace lsxpu
