#pragma once

#include <compare>

#include "model/reading.h"
#include "model/truth.h"

namespace lsxpu {

// A reading, with what it takes to compare it with that of another device.
struct ComparableReading {
  static ComparableReading Of(const Field& field, const v1::Device& device);
  static ComparableReading Of(const Field& field, const v1::Host& host);
  // Not read if the value is absent.
  static ComparableReading Of(Value value);

  bool known() const { return how == Known::kYes; }
  auto operator<=>(const ComparableReading&) const = default;

  Known how = Known::kNotRead;
  Value value;
  // Names from different sources differ even for one product. Unspecified compares with any.
  v1::ModelSource source = v1::MODEL_SOURCE_UNSPECIFIED;
  // The PCI ids, which tell two such names apart.
  uint32_t product = 0;
  // Firmware and kernel keep back a little RAM, and not the same on every machine or boot.
  bool host_ram = false;
};

// Same, differs or unknown: the one comparison of diff, outliers and same().
Truth IsSame(const ComparableReading& a, const ComparableReading& b);

}  // namespace lsxpu
