#pragma once

#include <optional>
#include <string>
#include <type_traits>

#include "probe/base/driver_library.h"
#include "probe/base/pool.h"

namespace lsxpu {

// Asks NVML about one GPU or MIG slice, and notes on its sighting what the errors tell.
class NvmlGpu {
 public:
  NvmlGpu(const DriverLibrary& library, nvml::Device handle, Sighting& sighting)
      : library_(&library), handle_(handle), sighting_(&sighting) {}

  nvml::Device handle() const { return handle_; }
  Sighting& sighting() const { return *sighting_; }
  v1::Device& device() const { return *sighting_->mutable_device(); }

  // Whether the call succeeded. `field` is what a refusal is recorded under; null records none.
  template <typename... Parameters>
  bool Ask(const char* field, nvml::Getter<Parameters...> getter,
           std::type_identity_t<Parameters>... arguments) const {
    // A lost card can take seconds over each further call.
    return sighting_->error() == 0 && Accept(field, library_->Call(getter, handle_, arguments...));
  }

  // For a getter whose last parameter receives the one answer.
  template <typename T, typename Getter, typename... Arguments>
  std::optional<T> Get(const char* field, Getter getter, Arguments... arguments) const {
    T value{};
    return Ask(field, getter, arguments..., &value) ? std::optional(value) : std::nullopt;
  }

  std::optional<std::string> Text(const char* field, nvml::TextGetter getter) const;
  std::optional<uint64_t> FieldValue(const char* field, unsigned id) const;

 private:
  bool Accept(const char* field, int result) const;

  const DriverLibrary* library_;
  nvml::Device handle_;
  Sighting* sighting_;
};

}  // namespace lsxpu
