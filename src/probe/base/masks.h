// The visibility variables, each read as its runtime reads it.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lsxpu/v1/inventory.pb.h"

namespace lsxpu {

struct Mask {
  // The variable, if it is set.
  static std::optional<Mask> FromEnvironment(const char* variable);

  // "NAME=value", printable.
  std::string ToString() const;

  std::string variable;
  std::string value;
};

struct MaskResult {
  // Positions in the list of devices, in the order in which the runtime numbers them.
  std::vector<size_t> visible;
  // What became of an entry that the runtime does not take.
  std::optional<std::string> complaint;
};

// Each takes the devices' UUIDs in the runtime's order, with "" for a device that has none.
// For CUDA only the first `indexed` have a number; MIG slices follow them.
MaskResult ApplyCudaMask(std::string_view value, const std::vector<std::string>& uuids,
                         size_t indexed);
MaskResult ApplyRocrMask(std::string_view value, const std::vector<std::string>& uuids);
MaskResult ApplyHipMask(std::string_view value, const std::vector<std::string>& uuids);

// Records on the host what the mask leaves, and the complaint about it if there is one.
void NoteMask(const Mask& mask, const std::vector<std::string>& left,
              const std::optional<std::string>& complaint, v1::DeviceType kind, v1::Host& host);

void AddNotice(v1::Host& host, const std::string& id, v1::DeviceType kind,
               const std::string& message, bool suspect);

}  // namespace lsxpu
