#pragma once

#include <map>
#include <string>

#include "lsxpu/v1/device.pb.h"

namespace lsxpu {

// The architectures to compile for, sorted and unique, as a build system takes them.
class ArchList {
 public:
  enum class Style {
    // 80;90
    kCmakeCuda,
    // 8.0;9.0
    kTorch,
    // gfx90a;gfx942
    kHip,
  };

  explicit ArchList(Style style) : style_(style) {}

  // False if the GPU's architecture is not known.
  bool Add(const v1::Device& gpu);
  std::string ToString() const;

 private:
  Style style_;
  // By number: 100 follows 90, and gfx1100 follows gfx942.
  std::map<unsigned, std::string> names_;
};

}  // namespace lsxpu
