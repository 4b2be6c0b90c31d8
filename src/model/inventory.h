// Questions that every layer asks of a host and its devices.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lsxpu/v1/device.pb.h"
#include "lsxpu/v1/inventory.pb.h"
#include "model/kinds.h"
#include "model/truth.h"

namespace lsxpu {

// The snapshot format that this release writes, and the newest that it reads.
inline constexpr uint32_t kFormatVersion = 1;

// Devices of a host that outlives the list.
using Devices = std::vector<const v1::Device*>;

inline bool IsGpu(const v1::Device& device) { return device.category() == v1::CATEGORY_GPU; }
inline bool IsMigSlice(const v1::Device& device) {
  return device.type() == v1::DEVICE_TYPE_CUDA && device.has_partition();
}

// Sets compute_capability and architecture, unless the numbers are no capability.
void SetCapability(v1::Device& device, int major, int minor);
// One entry of `environment`.
std::optional<std::string> InstalledVersion(const v1::Device& device, const std::string& key);

Truth IsUsable(const v1::Device& device);
inline bool DriverWorks(const v1::Device& device) {
  return device.state() == v1::STATE_USABLE || device.state() == v1::STATE_HIDDEN ||
         device.state() == v1::STATE_PARTITIONED;
}
void SetState(v1::Device& device, v1::State state, v1::Cause cause, const std::string& reason);
// "usable", or "hidden (CUDA_VISIBLE_DEVICES=1)".
std::string DescribeState(const v1::Device& device);

// Names a device in a way that no visibility variable changes: by PCI address, with /N for a
// partition, or by UUID.
std::string PlaceOf(const v1::Device& device);

// /dev/nvidiaN or /dev/dri/renderDN, for a GPU that has a device_minor.
std::string DeviceNodeOf(const v1::Device& device);

// The CPU, then by PCI address and partition.
void SortDevices(v1::Host& host);

const v1::Device* FindCpu(const v1::Host& host);
// Null if nothing is known of the way between the two.
const v1::Link* FindLink(const v1::Host& host, const v1::Device& a, const v1::Device& b);
// A link of the GPUs' own, as opposed to a way over PCIe.
inline bool IsFabric(v1::LinkType type) {
  return type == v1::LINK_TYPE_NVLINK || type == v1::LINK_TYPE_NVSWITCH ||
         type == v1::LINK_TYPE_XGMI;
}
// "nvswitch x18", "host_bridge", or "unknown".
std::string DescribeLink(const v1::Link& link);
std::vector<std::string> NamesOf(const Devices& devices);

// The probe gave no answer, as opposed to an unwelcome one.
inline bool IsFailure(v1::Outcome outcome) { return outcome >= v1::OUTCOME_FAILED; }
// The probes for these kinds that did not end well.
std::vector<v1::Problem> ProblemsOf(const v1::Host& host, Kinds kinds);
bool HasFailedProbe(const v1::Host& host, Kinds kinds);
// The failed probe, if any, because of which the host may have such devices beyond those listed.
const v1::ProbeReport* FindBlindSpot(const v1::Host& host, Kinds kinds);

}  // namespace lsxpu
