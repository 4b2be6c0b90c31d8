// The part of NVML and of the CUDA driver API that lsxpu calls, declared here so that NVIDIA
// support builds without the Toolkit. tests/abi checks it against NVIDIA's headers.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "probe/base/symbol.h"

namespace lsxpu {

// The unsuffixed twin of a "_v2" name is an older ABI.

namespace nvml {

struct OpaqueDevice;
using Device = OpaqueDevice*;

inline constexpr int kSuccess = 0;
inline constexpr int kInvalidArgument = 2;
inline constexpr int kNotSupported = 3;
inline constexpr int kNoPermission = 4;
inline constexpr int kNotFound = 6;
inline constexpr int kInsufficientPower = 8;
inline constexpr int kDriverNotLoaded = 9;
inline constexpr int kIrqIssue = 11;
inline constexpr int kFunctionNotFound = 13;
inline constexpr int kCorruptedInforom = 14;
inline constexpr int kGpuIsLost = 15;
inline constexpr int kResetRequired = 16;
inline constexpr int kOperatingSystem = 17;
inline constexpr int kVersionMismatch = 18;
inline constexpr int kArgumentVersionMismatch = 25;

inline constexpr unsigned kTextSize = 96;
inline constexpr unsigned kMaxLinks = 18;
inline constexpr int kClockSm = 1;
inline constexpr int kClockMemory = 2;
inline constexpr int kSensorGpu = 0;
inline constexpr int kModeDefault = 0;
inline constexpr int kModeProhibited = 2;
inline constexpr int kModeExclusive = 3;
inline constexpr int kCorrected = 0;
inline constexpr int kUncorrected = 1;
inline constexpr int kSinceLoad = 0;
inline constexpr int kLifetime = 1;
inline constexpr int kRemoteSwitch = 2;
inline constexpr int kPeerRead = 0;
inline constexpr int kPeerOk = 0;
inline constexpr unsigned kFieldLinkSpeed = 90;
inline constexpr unsigned kFieldRecoveryAction = 230;
inline constexpr int kValueDouble = 0;
inline constexpr int kValueUnsigned = 1;
inline constexpr int kValueUnsignedLong = 2;
inline constexpr int kValueUnsignedLongLong = 3;
inline constexpr int kValueLongLong = 4;
inline constexpr int kValueInt = 5;
inline constexpr int kValueUnsignedShort = 6;
inline constexpr unsigned kRecoveryNone = 0;
inline constexpr unsigned kRecoveryReset = 1;
inline constexpr unsigned kRecoveryReboot = 2;
inline constexpr unsigned kRecoveryDrain = 3;
inline constexpr unsigned kRecoveryDrainAndReset = 4;
inline constexpr uint8_t kFabricNotStarted = 1;
inline constexpr uint8_t kFabricInProgress = 2;
inline constexpr uint8_t kFabricCompleted = 3;
inline constexpr uint64_t kHwSlowdown = 0x8;
inline constexpr uint64_t kSwThermal = 0x20;
inline constexpr uint64_t kHwThermal = 0x40;
inline constexpr uint64_t kPowerBrake = 0x80;
inline constexpr int kAncestorBoard = 0;
inline constexpr int kAncestorSwitch = 10;
inline constexpr int kAncestorSwitches = 20;
inline constexpr int kAncestorHostBridge = 30;
inline constexpr int kAncestorNode = 40;
inline constexpr int kAncestorSystem = 50;

struct PciInfo {
  std::array<char, 16> legacy_bus_id;
  uint32_t domain;
  uint32_t bus;
  uint32_t device;
  // The product's id in the upper half, the vendor's in the lower.
  uint32_t ids;
  uint32_t subsystem_ids;
  std::array<char, 32> bus_id;
};

struct Memory {
  uint64_t total;
  uint64_t free;
  uint64_t used;
};

struct MemoryV2 {
  uint32_t version = 0x02000028;
  uint64_t total = 0;
  uint64_t reserved = 0;
  uint64_t free = 0;
  uint64_t used = 0;
};

struct Utilization {
  uint32_t gpu;
  uint32_t memory;
};

struct Temperature {
  uint32_t version = 0x0100000c;
  int sensor = kSensorGpu;
  int celsius = 0;
};

struct Attributes {
  uint32_t multiprocessors;
  std::array<uint32_t, 5> engines;
  uint32_t gpu_slices;
  uint32_t compute_slices;
  uint64_t memory_mb;
};

struct FieldValue {
  uint32_t id;
  uint32_t scope;
  int64_t time;
  int64_t latency;
  int type;
  int error;
  // A union, read according to `type`.
  alignas(8) std::array<std::byte, 8> value;
};

struct FabricInfo {
  uint32_t version = 0x02000024;
  std::array<uint8_t, 16> cluster = {};
  int status = 0;
  uint32_t clique = 0;
  uint8_t state = 0;
  uint32_t health = 0;
};

template <typename... Arguments>
using Getter = Symbol<int(Device, Arguments...)>;
using TextGetter = Getter<char*, unsigned>;

inline constexpr Symbol<int()> kInit{"nvmlInit_v2"};
inline constexpr Symbol<int(char*, unsigned)> kGetDriverVersion{"nvmlSystemGetDriverVersion"};
inline constexpr Symbol<int(int*)> kGetCudaVersion{"nvmlSystemGetCudaDriverVersion_v2"};
inline constexpr Symbol<int(unsigned*)> kGetCount{"nvmlDeviceGetCount_v2"};
inline constexpr Symbol<int(unsigned, Device*)> kGetHandle{"nvmlDeviceGetHandleByIndex_v2"};
inline constexpr TextGetter kGetName{"nvmlDeviceGetName"};
inline constexpr TextGetter kGetUuid{"nvmlDeviceGetUUID"};
inline constexpr TextGetter kGetSerial{"nvmlDeviceGetSerial"};
inline constexpr TextGetter kGetVbios{"nvmlDeviceGetVbiosVersion"};
inline constexpr Getter<PciInfo*> kGetPciInfo{"nvmlDeviceGetPciInfo_v3"};
inline constexpr Getter<unsigned*> kGetMinor{"nvmlDeviceGetMinorNumber"};
inline constexpr Getter<int*, int*> kGetCapability{"nvmlDeviceGetCudaComputeCapability"};
inline constexpr Getter<MemoryV2*> kGetMemoryV2{"nvmlDeviceGetMemoryInfo_v2"};
inline constexpr Getter<Memory*> kGetMemory{"nvmlDeviceGetMemoryInfo"};
inline constexpr Getter<unsigned*> kGetBusWidth{"nvmlDeviceGetMemoryBusWidth"};
inline constexpr Getter<int, unsigned*> kGetMaxClock{"nvmlDeviceGetMaxClockInfo"};
inline constexpr Getter<Utilization*> kGetUtilization{"nvmlDeviceGetUtilizationRates"};
inline constexpr Getter<unsigned*> kGetPower{"nvmlDeviceGetPowerUsage"};
inline constexpr Getter<unsigned*> kGetPowerLimit{"nvmlDeviceGetEnforcedPowerLimit"};
inline constexpr Getter<Temperature*> kGetTemperatureV{"nvmlDeviceGetTemperatureV"};
inline constexpr Getter<int, unsigned*> kGetTemperature{"nvmlDeviceGetTemperature"};
inline constexpr Getter<int*> kGetPersistence{"nvmlDeviceGetPersistenceMode"};
inline constexpr Getter<int*> kGetComputeMode{"nvmlDeviceGetComputeMode"};
inline constexpr Getter<int*, int*> kGetEccMode{"nvmlDeviceGetEccMode"};
inline constexpr Getter<unsigned*, unsigned*> kGetMigMode{"nvmlDeviceGetMigMode"};
inline constexpr Getter<unsigned*> kGetMigSlots{"nvmlDeviceGetMaxMigDeviceCount"};
inline constexpr Getter<unsigned, Device*> kGetMigHandle{"nvmlDeviceGetMigDeviceHandleByIndex"};
inline constexpr Getter<Attributes*> kGetAttributes{"nvmlDeviceGetAttributes_v2"};
inline constexpr Getter<unsigned, int*> kGetLinkState{"nvmlDeviceGetNvLinkState"};
inline constexpr Getter<unsigned, int*> kGetRemoteType{"nvmlDeviceGetNvLinkRemoteDeviceType"};
inline constexpr Getter<unsigned, PciInfo*> kGetRemotePci{"nvmlDeviceGetNvLinkRemotePciInfo_v2"};
inline constexpr Getter<Device, int, int*> kGetPeerStatus{"nvmlDeviceGetP2PStatus"};
inline constexpr Getter<Device, int*> kGetAncestor{"nvmlDeviceGetTopologyCommonAncestor"};
inline constexpr Getter<int, int, uint64_t*> kGetEccErrors{"nvmlDeviceGetTotalEccErrors"};
inline constexpr Getter<unsigned*, unsigned*, unsigned*, unsigned*> kGetRemappedRows{
    "nvmlDeviceGetRemappedRows"};
inline constexpr Getter<int*> kGetPagesPending{"nvmlDeviceGetRetiredPagesPendingStatus"};
inline constexpr Getter<int, FieldValue*> kGetFieldValues{"nvmlDeviceGetFieldValues"};
inline constexpr Getter<FabricInfo*> kGetFabricInfo{"nvmlDeviceGetGpuFabricInfoV"};
inline constexpr Getter<uint64_t*> kGetClockEvents{"nvmlDeviceGetCurrentClocksEventReasons"};
inline constexpr Getter<uint64_t*> kGetThrottling{"nvmlDeviceGetCurrentClocksThrottleReasons"};
inline constexpr Getter<unsigned*> kGetPcieWidth{"nvmlDeviceGetCurrPcieLinkWidth"};
inline constexpr Getter<unsigned*> kGetPcieGeneration{"nvmlDeviceGetCurrPcieLinkGeneration"};
inline constexpr Getter<unsigned*> kGetMaxPcieWidth{"nvmlDeviceGetMaxPcieLinkWidth"};
inline constexpr Getter<unsigned*> kGetMaxPcieGeneration{"nvmlDeviceGetMaxPcieLinkGeneration"};
inline constexpr Getter<unsigned*> kGetPcieReplays{"nvmlDeviceGetPcieReplayCounter"};

}  // namespace nvml

namespace cuda {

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

}  // namespace cuda
}  // namespace lsxpu
