#include "probe/nvidia/terms.h"

#include <fmt/format.h>

#include "model/pci_address.h"
#include "probe/nvidia/abi.h"

namespace lsxpu {
namespace {

std::string_view NvmlErrorMeaning(int error) {
  switch (error) {
    case nvml::kNoPermission:
      return "permission denied";
    case nvml::kInsufficientPower:
      return "the card lacks external power";
    case nvml::kDriverNotLoaded:
      return "no kernel driver is loaded, or the library is a stub";
    case nvml::kIrqIssue:
      return "the card's interrupts do not work";
    case nvml::kFunctionNotFound:
      return "the library lacks the function";
    case nvml::kCorruptedInforom:
      return "the infoROM is corrupted";
    case nvml::kGpuIsLost:
      return "the GPU has fallen off the bus";
    case nvml::kResetRequired:
      return "the GPU needs a reset";
    case nvml::kOperatingSystem:
      return "the operating system blocks access";
    case nvml::kVersionMismatch:
      return "library and kernel module differ in version";
    default:
      return "the call failed";
  }
}

std::string_view CudaErrorMeaning(int error) {
  switch (error) {
    case cuda::kStubLibrary:
      return "the library is a stub";
    case cuda::kNoDevice:
      return "no device";
    case cuda::kInvalidDevice:
      return "invalid device";
    case cuda::kNotFound:
      return "the library lacks the function";
    case cuda::kSystemNotReady:
      return "the fabric manager is not ready";
    case cuda::kDriverMismatch:
      return "library and kernel module differ in version";
    case cuda::kCompatNotSupported:
      return "a forward-compatibility library does not support this GPU";
    default:
      return "the call failed";
  }
}

}  // namespace

std::string DescribeNvmlError(int error) {
  return fmt::format("{} (NVML error {})", NvmlErrorMeaning(error), error);
}

std::string DescribeCudaError(int error) {
  return fmt::format("{} (CUDA error {})", CudaErrorMeaning(error), error);
}

void SetComputeMode(v1::Device& device, int mode) {
  if (mode == nvml::kModeDefault) device.set_compute_mode(v1::COMPUTE_MODE_DEFAULT);
  if (mode == nvml::kModeProhibited) device.set_compute_mode(v1::COMPUTE_MODE_PROHIBITED);
  if (mode == nvml::kModeExclusive) device.set_compute_mode(v1::COMPUTE_MODE_EXCLUSIVE);
}

void SetPciAddress(v1::Device& device, std::string_view text) {
  if (const auto address = PciAddress::Parse(text)) device.set_pci_bus_id(address->ToString());
}

std::string FormatCudaVersion(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

std::string MigProfileOf(const std::string& model) {
  const size_t at = model.rfind("MIG ");
  return at == std::string::npos ? "" : model.substr(at + 4);
}

}  // namespace lsxpu
