#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "probe/base/pool.h"
#include "probe/base/sys_dir.h"

namespace lsxpu {

inline constexpr uint16_t kNvidiaVendor = 0x10de;
inline constexpr uint16_t kAmdVendor = 0x1002;

// Lists every GPU and accelerator on PCI, with or without a driver. It reads only what the kernel
// has cached, so it wakes no card.
void ProbePci(const SysDir& root, Reporter& reporter);

SysDir PciDir(const SysDir& root, const std::string& address);

// A device with only its type, category and vendor.
v1::Device DeviceOfVendor(uint16_t vendor);

// Reads a file such as `vendor`, which holds "0x" and `digits` digits. With fewer, it was cut.
std::optional<uint32_t> ReadPciHex(const SysDir& device, const std::string& name, size_t digits);

// The NUMA node, the nearby CPUs, and the bridges above the device.
void ReadPciLocation(const SysDir& device, Sighting& sighting);

// A runtime-suspended card wakes, for seconds, when its link or sensors are read.
bool IsAsleep(const SysDir& device);

}  // namespace lsxpu
