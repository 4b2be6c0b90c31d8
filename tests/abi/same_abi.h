// Compares our declarations with NVIDIA's, which name the same bytes by other types.
#pragma once

#include <string_view>
#include <type_traits>

#include "probe/nvidia/cuda_abi.h"
#include "probe/nvidia/nvml_abi.h"

namespace lsxpu {

template <typename T>
concept Complete = requires { sizeof(T); };

template <typename Ours, typename Theirs>
constexpr bool PassedAlike() {
  if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    return PassedAlike<std::remove_pointer_t<Ours>, std::remove_pointer_t<Theirs>>();
  } else if constexpr (Complete<Ours> && Complete<Theirs>) {
    return sizeof(Ours) == sizeof(Theirs) && alignof(Ours) == alignof(Theirs) &&
           std::is_pointer_v<Ours> == std::is_pointer_v<Theirs>;
  } else {
    return Complete<Ours> == Complete<Theirs>;
  }
}

template <typename... Ours, typename Result, typename... Theirs>
constexpr bool SameFunction(Symbol<int(Ours...)> symbol, std::string_view name,
                            Result (* /*theirs*/)(Theirs...)) {
  return symbol.name == name && PassedAlike<int, Result>() && (PassedAlike<Ours, Theirs>() && ...);
}

}  // namespace lsxpu

// These are macros to take the function's name as text, and a member's offset.
#define EXPECT_FUNCTION(ours, theirs) \
  EXPECT_TRUE(SameFunction(ours, #theirs, static_cast<decltype(&(theirs))>(nullptr))) << #theirs
#define EXPECT_OFFSET(ours, our_member, theirs, their_member) \
  EXPECT_EQ(offsetof(ours, our_member), offsetof(theirs, their_member))
#define EXPECT_CONSTANT(ours, theirs) \
  EXPECT_EQ(static_cast<long long>(ours), static_cast<long long>(theirs))
