// The part of the CUDA driver API that lsxpu calls, declared here so that NVIDIA support builds
// without the Toolkit. tests/abi checks it against NVIDIA's header.
#pragma once

#include <array>
#include <cstddef>

#include "probe/base/symbol.h"

namespace lsxpu::cuda {

using Device = int;
using Uuid = std::array<unsigned char, 16>;

inline constexpr int kSuccess = 0;
inline constexpr int kInvalidValue = 1;
inline constexpr int kStubLibrary = 34;
inline constexpr int kNoDevice = 100;
inline constexpr int kInvalidDevice = 101;
inline constexpr int kNotFound = 500;
inline constexpr int kSystemNotReady = 802;
inline constexpr int kDriverMismatch = 803;
inline constexpr int kCompatNotSupported = 804;
inline constexpr int kFirstMpsError = 805;
inline constexpr int kLastMpsError = 810;

inline constexpr int kThreadsPerBlock = 1;
inline constexpr int kSharedMemoryPerBlock = 8;
inline constexpr int kWarpSize = 10;
inline constexpr int kClockKhz = 13;
inline constexpr int kMultiprocessors = 16;
inline constexpr int kIntegrated = 18;
inline constexpr int kComputeMode = 20;
inline constexpr int kEccEnabled = 32;
inline constexpr int kMemoryClockKhz = 36;
inline constexpr int kBusWidth = 37;
inline constexpr int kL2CacheSize = 38;
inline constexpr int kThreadsPerMultiprocessor = 39;
inline constexpr int kCapabilityMajor = 75;
inline constexpr int kCapabilityMinor = 76;
inline constexpr int kSharedMemoryPerMultiprocessor = 81;
inline constexpr int kRegistersPerMultiprocessor = 82;
inline constexpr int kBlocksPerMultiprocessor = 106;

inline constexpr Symbol<int(unsigned)> kInit{"cuInit"};
inline constexpr Symbol<int(int*)> kGetVersion{"cuDriverGetVersion"};
inline constexpr Symbol<int(int*)> kGetCount{"cuDeviceGetCount"};
inline constexpr Symbol<int(Device*, int)> kGetDevice{"cuDeviceGet"};
inline constexpr Symbol<int(char*, int, Device)> kGetName{"cuDeviceGetName"};
inline constexpr Symbol<int(char*, int, Device)> kGetPciBusId{"cuDeviceGetPCIBusId"};
inline constexpr Symbol<int(size_t*, Device)> kGetTotalMemory{"cuDeviceTotalMem_v2"};
inline constexpr Symbol<int(Uuid*, Device)> kGetUuid{"cuDeviceGetUuid_v2"};
// Drivers before R470 have only this one, which gives a MIG slice its parent's UUID.
inline constexpr Symbol<int(Uuid*, Device)> kGetCardUuid{"cuDeviceGetUuid"};
inline constexpr Symbol<int(int*, int, Device)> kGetAttribute{"cuDeviceGetAttribute"};

}  // namespace lsxpu::cuda
