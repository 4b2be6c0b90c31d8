#pragma once

#include <cstdlib>
#include <optional>
#include <string>

namespace lsxpu {

// Tells an unset variable from an empty one, as the GPU runtimes do.
inline std::optional<std::string> GetEnv(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

}  // namespace lsxpu
