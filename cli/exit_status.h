#pragma once

#include <cstdint>

namespace lsxpu {

enum ExitStatus : uint8_t {
  kYes = 0,
  kNo = 1,
  kError = 2,
  kCouldNotTell = 3,
};

}  // namespace lsxpu
