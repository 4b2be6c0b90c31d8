#pragma once

#include <array>
#include <initializer_list>

#include "lsxpu/v1/device.pb.h"

namespace lsxpu {

inline constexpr std::array kDeviceTypes = {v1::DEVICE_TYPE_CPU, v1::DEVICE_TYPE_CUDA,
                                            v1::DEVICE_TYPE_ROCM, v1::DEVICE_TYPE_OTHER};

// A set of device types: those that have a field, or those that a question is about.
class Kinds {
 public:
  constexpr Kinds() = default;
  constexpr Kinds(std::initializer_list<v1::DeviceType> types) {
    for (const v1::DeviceType type : types) bits_ |= Bit(type);
  }

  static constexpr Kinds Gpus() {
    return {v1::DEVICE_TYPE_CUDA, v1::DEVICE_TYPE_ROCM, v1::DEVICE_TYPE_OTHER};
  }
  static constexpr Kinds All() { return Gpus() | Kinds{v1::DEVICE_TYPE_CPU}; }

  constexpr bool Has(v1::DeviceType type) const { return (bits_ & Bit(type)) != 0; }
  constexpr bool Meets(Kinds other) const { return (bits_ & other.bits_) != 0; }
  constexpr bool empty() const { return bits_ == 0; }

  constexpr Kinds operator|(Kinds other) const { return FromBits(bits_ | other.bits_); }
  constexpr Kinds operator&(Kinds other) const { return FromBits(bits_ & other.bits_); }
  constexpr Kinds operator~() const { return FromBits(All().bits_ & ~bits_); }
  constexpr Kinds& operator|=(Kinds other) { return *this = *this | other; }
  constexpr bool operator==(const Kinds&) const = default;

 private:
  // A type that is newer than this release counts as "other".
  static constexpr unsigned Bit(v1::DeviceType type) {
    const bool known = type >= v1::DEVICE_TYPE_CPU && type <= v1::DEVICE_TYPE_OTHER;
    return 1U << static_cast<unsigned>(known ? type : v1::DEVICE_TYPE_OTHER);
  }
  static constexpr Kinds FromBits(unsigned bits) {
    Kinds kinds;
    kinds.bits_ = bits;
    return kinds;
  }

  unsigned bits_ = 0;
};

}  // namespace lsxpu
