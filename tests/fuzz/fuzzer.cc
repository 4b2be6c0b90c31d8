// Built once for each function of support/harness.h, which LSXPU_FEED names.
#include <cstddef>
#include <cstdint>

#include "support/harness.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer chose the name.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  lsxpu::LSXPU_FEED({reinterpret_cast<const char*>(data), size});
  return 0;
}
