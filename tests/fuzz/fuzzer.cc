// Built once for each function of support/exercise.h, which LSXPU_EXERCISE names.
#include <cstddef>
#include <cstdint>

#include "support/exercise.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer chose the name.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  lsxpu::LSXPU_EXERCISE({reinterpret_cast<const char*>(data), size});
  return 0;
}
