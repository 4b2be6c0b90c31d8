// TensorFlow's device names and filters, exactly as its C++ runtime reads them. Python's
// tf.DeviceSpec is looser, and is not what filters go through.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace lsxpu {

// A part that is absent matches anything.
struct TfName {
  static std::optional<TfName> Parse(std::string_view text);
  // Throws Error, with the likely repair, where TensorFlow would refuse the filter.
  static TfName ParseFilter(std::string_view text);

  // True unless a part is set in both and differs.
  bool IsCompatible(const TfName& other) const;
  bool IsOnTask(const TfName& other) const;
  // Takes job, replica and task from `other` where it has none.
  TfName CompletedBy(const TfName& other) const;
  std::string ToString() const;

  // Why this valid filter can match no real device, if that is so.
  std::optional<std::string> Futility() const;

  bool operator==(const TfName&) const = default;

  std::optional<std::string> job;
  std::optional<int32_t> replica;
  std::optional<int32_t> task;
  std::optional<std::string> type;
  std::optional<int32_t> id;
};

}  // namespace lsxpu
