// The machine that the fake libraries pretend to drive, read from the file in FAKE_DRIVER_FILE.
//
// Each line is "key = value", and a later line wins. A key holds for every GPU, "2.key" for GPU 2,
// and "2.0.key" for that GPU's first MIG slice. A reading whose key is absent or empty is "not
// supported". A key that is a function's name makes the function misbehave: its value is an error
// code, "hang", "crash", "print", or "sleep MILLISECONDS". Every call takes call_ms, and is named
// in the file call_log. The file parent_file gets the pid of the caller's parent.
#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace fake {

// "" for the whole machine, "2." for a GPU, "2.0." for a slice.
using Scope = std::string;

// Read again at the next call of the driver once the file has changed.
class Settings {
 public:
  static Settings& Get() {
    static Settings settings;
    return settings;
  }

  void Refresh() {
    const char* path = std::getenv("FAKE_DRIVER_FILE");
    struct stat status = {};
    if (path == nullptr || stat(path, &status) != 0) return;
    const std::array version = {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
    const std::scoped_lock lock(mutex_);
    if (std::exchange(version_, version) == version) return;
    values_.clear();
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);) {
      const size_t equals = line.find(" =");
      if (line.starts_with('#') || equals == std::string::npos) continue;
      values_[line.substr(0, equals)] = line.substr(std::min(line.size(), equals + 3));
    }
  }

  std::optional<std::string> Find(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    const auto found = values_.find(key);
    return found == values_.end() ? std::nullopt : std::optional(found->second);
  }

 private:
  Settings() { Refresh(); }

  std::mutex mutex_;
  std::array<long, 3> version_ = {};
  std::map<std::string, std::string> values_;
};

inline std::optional<std::string> Text(Scope scope, const std::string& key) {
  while (true) {
    if (const auto found = Settings::Get().Find(scope + key))
      return found->empty() ? std::nullopt : found;
    if (scope.empty()) return std::nullopt;
    scope.pop_back();
    scope.erase(scope.rfind('.') + 1);
  }
}

inline std::optional<unsigned long long> Number(const Scope& scope, const std::string& key) {
  const auto text = Text(scope, key);
  return text ? std::optional(std::stoull(*text, nullptr, 0)) : std::nullopt;
}

inline std::vector<Scope> Children(const Scope& scope, const std::string& count_key) {
  std::vector<Scope> children;
  for (unsigned i = 0; i < Number(scope, count_key).value_or(0); ++i)
    children.push_back(scope + std::to_string(i) + ".");
  return children;
}

inline bool IsSlice(const Scope& scope) { return scope.find('.') + 1 < scope.size(); }

// The error that the function is told to return, or 0.
inline int Fault(const Scope& scope, const char* function) {
  Settings::Get().Refresh();
  if (const auto log = Text("", "call_log"))
    std::ofstream(*log, std::ios::app) << std::string(function) + "\n";
  if (const auto file = Text("", "parent_file")) std::ofstream(*file) << getppid() << '\n';
  std::this_thread::sleep_for(std::chrono::milliseconds(Number("", "call_ms").value_or(0)));
  const std::string action = Text(scope, function).value_or("0");
  if (action == "crash") std::raise(SIGABRT);
  if (action == "hang") {
    std::ofstream(Text("", "hang_pid_file").value_or("/dev/null")) << getpid() << '\n';
    while (true) pause();
  }
  if (action == "print") {
    std::puts("WARNING: you should always run with the real driver");
    std::fflush(stdout);
    return 0;
  }
  if (!action.starts_with("sleep ")) return std::stoi(action, nullptr, 0);
  std::this_thread::sleep_for(std::chrono::milliseconds(std::stoi(action.substr(6))));
  return 0;
}

inline void CopyText(const std::string& text, char* buffer, size_t size) {
  std::snprintf(buffer, size, "%s", text.c_str());
}

}  // namespace fake
