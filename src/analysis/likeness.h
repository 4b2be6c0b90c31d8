// When two values count as the same, for diff and outliers alike.
#pragma once

#include <optional>
#include <string>

#include "model/value.h"

namespace lsxpu {

// The host's name and kernel stand on every device, and are compared once, for the host.
bool IsComparedPerDevice(const Field& field);

// Firmware and kernel keep back a little RAM, and not the same on every machine or boot.
bool IsHostRam(const Field& field, const v1::Device& device);
// Within 1%: less than one module of the largest machines.
bool IsSameRam(double a, double b);

// For two lists, "lacks a b, adds c". Nothing for other values.
std::optional<std::string> DescribeListChange(const Value& before, const Value& after);

}  // namespace lsxpu
