// The machine that the fake libraries pretend to drive, read from the file in FAKE_DRIVER_FILE.
//
// Each line is "key = value", and a later line wins. A key holds for every GPU, "2.key" for GPU 2,
// and "2.0.key" for that GPU's first MIG slice. A reading whose key is absent or empty is "not
// supported". A key that is a function's name makes the function misbehave: its value is an error
// code, "hang", "crash", "print", or "sleep MILLISECONDS". Every call takes call_ms, and is named
// in the file call_log. The file parent_file gets the pid of the caller's parent.
#pragma once

#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <optional>
#include <string>
#include <thread>
#include <vector>

namespace fake {

// "" for the whole machine, "2." for a GPU, "2.0." for a slice.
using Scope = std::string;

inline const std::map<std::string, std::string>& Settings() {
  static const auto kSettings = [] {
    std::map<std::string, std::string> settings;
    const char* path = std::getenv("FAKE_DRIVER_FILE");
    std::ifstream file(path != nullptr ? path : "");
    for (std::string line; std::getline(file, line);) {
      const size_t equals = line.find(" =");
      if (line.starts_with('#') || equals == std::string::npos) continue;
      settings[line.substr(0, equals)] = line.substr(std::min(line.size(), equals + 3));
    }
    return settings;
  }();
  return kSettings;
}

inline std::optional<std::string> Text(Scope scope, const std::string& key) {
  while (true) {
    const auto found = Settings().find(scope + key);
    if (found != Settings().end())
      return found->second.empty() ? std::nullopt : std::optional(found->second);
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
