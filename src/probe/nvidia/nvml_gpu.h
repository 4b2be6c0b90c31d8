#pragma once

#include <array>
#include <string>
#include <tuple>

#include "probe/base/answer.h"
#include "probe/base/driver_library.h"
#include "probe/nvidia/abi.h"

namespace lsxpu {

// Asks NVML about one GPU or MIG slice, and notes on its sighting what the errors tell.
class NvmlGpu {
 public:
  NvmlGpu(const DriverLibrary& library, nvml::Device handle, Sighting& sighting)
      : library_(&library), handle_(handle), sighting_(&sighting) {}

  nvml::Device handle() const { return handle_; }
  v1::Device& device() const { return *sighting_->mutable_device(); }

  template <typename T>
  void Record(const Field& field, const Answer<T>& answer) const {
    lsxpu::Record(device(), field, answer);
  }

  // For a getter whose last parameter receives the one answer.
  template <typename T, typename Getter, typename... Arguments>
  Answer<T> Get(Getter getter, Arguments... arguments) const {
    T value{};
    const auto gap = Ask(getter, arguments..., &value);
    return gap ? Answer<T>(*gap) : value;
  }

  // For a getter that takes only several answers of one type.
  template <typename T, typename... More>
  auto GetEach(nvml::Getter<T*, More...> getter) const {
    std::array<T, 1 + sizeof...(More)> values{};
    const auto gap = std::apply([&](auto&... each) { return Ask(getter, &each...); }, values);
    return gap ? Answer<decltype(values)>(*gap) : values;
  }

  Answer<std::string> Text(nvml::TextGetter getter) const;
  Answer<double> FieldValue(unsigned id, unsigned scope = 0) const;

  // Nothing if the call succeeds.
  template <typename... Parameters>
  std::optional<Gap> Ask(nvml::Getter<Parameters...> getter,
                         std::type_identity_t<Parameters>... arguments) const {
    // A lost card can take seconds over each further call.
    return GapOf(sighting_->error() != 0 ? sighting_->error()
                                         : library_->Call(getter, handle_, arguments...));
  }

 private:
  std::optional<Gap> GapOf(int result) const;

  const DriverLibrary* library_;
  nvml::Device handle_;
  Sighting* sighting_;
};

}  // namespace lsxpu
