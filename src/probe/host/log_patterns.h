// What each vendor's driver writes to the kernel log of a card.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "lsxpu/v1/device.pb.h"
#include "model/field.h"

namespace lsxpu {

struct LogLine {
  std::string_view text;
  // Seconds since it was written.
  std::optional<uint64_t> age;
};

// A line that starts with `start`, holds `words`, and names a PCI address.
struct LogPattern {
  // Unspecified for a line about the host, whose field `count` then is.
  v1::Kind kind;
  std::string_view start;
  std::string_view words;
  // The card's count of such lines.
  const Field* count;
  // Takes the place of counting, for a line that says more.
  void (*note)(const LogLine& line, v1::Device& card) = nullptr;
};

// The first that fits a line counts.
std::span<const LogPattern> LogPatterns();

}  // namespace lsxpu
