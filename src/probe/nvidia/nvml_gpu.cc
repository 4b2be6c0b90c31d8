#include "probe/nvidia/nvml_gpu.h"

#include <cstring>

#include "model/printable.h"
#include "probe/nvidia/terms.h"

namespace lsxpu {

bool NvmlGpu::Accept(const char* field, int result) const {
  switch (result) {
    case nvml::kSuccess:
      return true;
    // This card or this driver has no such reading, which is no fault.
    case nvml::kNotSupported:
    case nvml::kFunctionNotFound:
    case nvml::kArgumentVersionMismatch:
    case nvml::kInvalidArgument:
    case nvml::kNotFound:
      return false;
    case nvml::kGpuIsLost:
      sighting_->set_error(result);
      return false;
    case nvml::kResetRequired:
      device().set_recovery_action(v1::RECOVERY_ACTION_RESET);
      return false;
    case nvml::kCorruptedInforom:
      device().set_inforom_corrupted(true);
      return false;
    default:
      if (field != nullptr) {
        device().add_unreadable(std::string(field) + ": " + DescribeNvmlError(result));
      }
      return false;
  }
}

std::optional<std::string> NvmlGpu::Text(const char* field, nvml::TextGetter getter) const {
  std::array<char, nvml::kTextSize + 1> buffer{};
  if (!Ask(field, getter, buffer.data(), nvml::kTextSize)) return std::nullopt;
  std::string text = CleanName(buffer.data());
  return text.empty() ? std::nullopt : std::optional(std::move(text));
}

std::optional<uint64_t> NvmlGpu::FieldValue(const char* field, unsigned id) const {
  nvml::FieldValue answer = {.id = id};
  if (!Ask(field, nvml::kGetFieldValues, 1, &answer) || !Accept(field, answer.error)) return {};
  const auto read = [&](auto number) {
    std::memcpy(&number, answer.value.data(), sizeof number);
    return uint64_t{number};
  };
  const bool wide =
      answer.type == nvml::kValueUnsignedLong || answer.type == nvml::kValueUnsignedLongLong;
  return wide ? read(uint64_t{}) : read(uint32_t{});
}

}  // namespace lsxpu
