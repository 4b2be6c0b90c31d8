#include "convert/visibility.h"

#include <fmt/format.h>

#include <algorithm>

#include "model/error.h"
#include "model/printable.h"
#include "model/strings.h"

namespace lsxpu {
namespace {

// An invalid entry ends the list in every runtime. Some ROCm releases read an empty value as unset.
constexpr const char* kNoGpu = "-1";

bool HasOwnUuid(const v1::Device& gpu, const v1::Host& host) {
  const auto twin = [&](const v1::Device& other) { return other.uuid() == gpu.uuid(); };
  // A partition may share its UUID with one that this process cannot see.
  return gpu.has_uuid() && gpu.uuid() != gpu.parent() && !Contains(gpu.uuid(), ",") &&
         std::ranges::count_if(host.devices(), twin) == 1;
}

struct MaskValue {
  std::string text;
  bool by_index = false;
};

MaskValue MaskNaming(const Devices& gpus, const v1::Host& host) {
  const bool by_index =
      !std::ranges::all_of(gpus, [&](const v1::Device* gpu) { return HasOwnUuid(*gpu, host); });
  std::vector<std::string> entries;
  for (const v1::Device* gpu : gpus) {
    if (by_index && (!gpu->has_id() || IsMigSlice(*gpu))) {
      throw Error(gpu->name() +
                  " has neither a UUID of its own nor an index, so no mask can name it");
    }
    entries.push_back(by_index ? std::to_string(gpu->id()) : gpu->uuid());
  }
  return {Join(entries, ","), by_index};
}

}  // namespace

Variables VisibilityFor(const v1::Host& host, const Devices& chosen,
                        const std::function<bool(const char*)>& is_set) {
  Devices cuda;
  Devices rocm;
  for (const v1::Device* gpu : chosen)
    (gpu->type() == v1::DEVICE_TYPE_ROCM ? rocm : cuda).push_back(gpu);
  // An inherited mask may have put them in another order, on which the job's ranks rely.
  const auto ordinal = [](const v1::Device* gpu) {
    return gpu->has_ordinal() ? int64_t{gpu->ordinal()} : INT64_MAX;
  };
  std::ranges::stable_sort(cuda, {}, ordinal);
  std::ranges::stable_sort(rocm, {}, ordinal);
  const auto present = [&](v1::DeviceType type) {
    return std::ranges::find(host.devices(), type, &v1::Device::type) != host.devices().end();
  };

  Variables variables;
  if (!cuda.empty()) {
    const MaskValue mask = MaskNaming(cuda, host);
    variables.emplace_back("CUDA_VISIBLE_DEVICES", mask.text);
    if (mask.by_index) variables.emplace_back("CUDA_DEVICE_ORDER", "PCI_BUS_ID");
  } else if (present(v1::DEVICE_TYPE_CUDA)) {
    variables.emplace_back("CUDA_VISIBLE_DEVICES", kNoGpu);
  }
  if (rocm.empty()) {
    if (present(v1::DEVICE_TYPE_ROCM)) variables.emplace_back("ROCR_VISIBLE_DEVICES", kNoGpu);
    return variables;
  }

  // ROCr does the choosing. The second layer indexes what ROCr has left, so it must keep all.
  variables.emplace_back("ROCR_VISIBLE_DEVICES", MaskNaming(rocm, host).text);
  std::vector<std::string> positions;
  for (size_t i = 0; i < rocm.size(); ++i) positions.push_back(std::to_string(i));
  const std::string all = Join(positions, ",");
  variables.emplace_back("HIP_VISIBLE_DEVICES", all);
  if (!present(v1::DEVICE_TYPE_CUDA) && is_set("CUDA_VISIBLE_DEVICES")) {
    variables.emplace_back("CUDA_VISIBLE_DEVICES", all);
  }
  if (is_set("GPU_DEVICE_ORDINAL")) variables.emplace_back("GPU_DEVICE_ORDINAL", all);
  return variables;
}

std::string ToShellExports(const Variables& variables) {
  std::string text;
  for (const auto& [name, value] : variables) {
    text += fmt::format("export {}='{}'\n", name, ReplaceAll(Printable(value), "'", R"('\'')"));
  }
  return text;
}

}  // namespace lsxpu
