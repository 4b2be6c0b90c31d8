#pragma once

#include <dlfcn.h>

#include <optional>
#include <string>
#include <type_traits>

#include "probe/base/pool.h"
#include "probe/nvidia/abi.h"

namespace lsxpu {

// One of the NVIDIA driver's libraries. It stays loaded until the probe's process ends.
class DriverLibrary {
 public:
  // Looks in `directory` alone if one is given. Tells the reporter the path, or that there is
  // none. A call of a function that the library lacks returns `missing_function`.
  static std::optional<DriverLibrary> Load(const std::string& soname,
                                           const std::optional<std::string>& directory,
                                           int missing_function, Reporter& reporter);

  template <typename... Parameters>
  int Call(Symbol<int(Parameters...)> symbol, std::type_identity_t<Parameters>... arguments) const {
    auto* function = reinterpret_cast<int (*)(Parameters...)>(dlsym(handle_, symbol.name));
    return function != nullptr ? function(arguments...) : missing_function_;
  }

 private:
  DriverLibrary(void* handle, int missing_function)
      : handle_(handle), missing_function_(missing_function) {}

  void* handle_;
  int missing_function_;
};

}  // namespace lsxpu
