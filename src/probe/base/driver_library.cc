#include "probe/base/driver_library.h"

#include <link.h>

#include <filesystem>
#include <vector>

#include "model/printable.h"

namespace lsxpu {

DriverLibrary::DriverLibrary(void* handle, int missing_function)
    : handle_(handle), missing_function_(missing_function) {
  link_map* loaded = nullptr;
  dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&loaded));
  std::error_code ignored;
  path_ = Printable(std::filesystem::canonical(loaded->l_name, ignored).string());
}

std::optional<DriverLibrary> DriverLibrary::Load(const std::string& soname,
                                                 const std::optional<std::string>& directory,
                                                 int missing_function, Reporter& reporter) {
  // WSL2's own copy comes first: one that a Linux package put beside it cannot reach the GPU.
  const std::vector<std::string> candidates =
      directory ? std::vector{*directory + "/" + soname}
                : std::vector{"/usr/lib/wsl/lib/" + soname, soname};
  for (const std::string& candidate : candidates) {
    void* handle = dlopen(candidate.c_str(), RTLD_LAZY | RTLD_LOCAL);
    if (handle == nullptr) continue;
    return DriverLibrary(handle, missing_function);
  }
  reporter.Conclude(v1::OUTCOME_UNAVAILABLE, dlerror());
  return std::nullopt;
}

}  // namespace lsxpu
