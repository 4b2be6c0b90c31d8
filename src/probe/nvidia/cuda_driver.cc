#include "probe/nvidia/cuda_driver.h"

#include <fmt/format.h>

#include <cstdlib>

#include "model/inventory.h"
#include "model/printable.h"
#include "probe/base/driver_library.h"
#include "probe/nvidia/terms.h"

namespace lsxpu {
namespace {

std::string FormatCudaUuid(const cuda::Uuid& uuid) {
  std::string text;
  for (size_t i = 0; i < uuid.size(); ++i) {
    text += fmt::format("{}{:02x}", i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "", uuid[i]);
  }
  return text;
}

void ReadCudaIdentity(const DriverLibrary& library, cuda::Device handle, v1::Device& device) {
  constexpr int kSize = 255;
  std::array<char, kSize + 1> text{};
  if (library.Call(cuda::kGetName, text.data(), kSize, handle) == cuda::kSuccess && text[0] != 0) {
    device.set_model(CleanName(text.data()));
  }
  if (library.Call(cuda::kGetPciBusId, text.data(), kSize, handle) == cuda::kSuccess) {
    SetPciAddress(device, text.data());
  }
  const std::string profile = MigProfileOf(device.model());
  if (!profile.empty()) device.set_partition(profile);
  cuda::Uuid uuid{};
  if (library.Call(cuda::kGetUuid, &uuid, handle) == cuda::kSuccess ||
      library.Call(cuda::kGetCardUuid, &uuid, handle) == cuda::kSuccess) {
    device.set_uuid((profile.empty() ? "GPU-" : "MIG-") + FormatCudaUuid(uuid));
  }
}

void ReadCudaAttributes(const DriverLibrary& library, cuda::Device handle, v1::Device& device) {
  const auto get = [&](int attribute) -> std::optional<int> {
    int value = 0;
    if (library.Call(cuda::kGetAttribute, &value, attribute, handle) != cuda::kSuccess) return {};
    return value;
  };
  // A size or count of zero is the driver's way not to know.
  const auto copy = [&](int attribute, auto setter, int divisor = 1) {
    const int value = get(attribute).value_or(0) / divisor;
    if (value > 0) (device.*setter)(static_cast<uint32_t>(value));
  };
  using D = v1::Device;
  copy(cuda::kMultiprocessors, &D::set_num_cores);
  copy(cuda::kClockKhz, &D::set_boost_frequency, 1000);
  copy(cuda::kMemoryClockKhz, &D::set_memory_frequency, 1000);
  copy(cuda::kBusWidth, &D::set_memory_bus_width);
  copy(cuda::kL2CacheSize, &D::set_l2_cache_size);
  copy(cuda::kWarpSize, &D::set_warp_size);
  copy(cuda::kThreadsPerBlock, &D::set_max_threads_per_block);
  copy(cuda::kThreadsPerMultiprocessor, &D::set_max_threads_per_multiprocessor);
  copy(cuda::kBlocksPerMultiprocessor, &D::set_max_blocks_per_multiprocessor);
  copy(cuda::kRegistersPerMultiprocessor, &D::set_num_registers);
  copy(cuda::kSharedMemoryPerBlock, &D::set_shared_memory_size_per_block);
  copy(cuda::kSharedMemoryPerMultiprocessor, &D::set_shared_memory_size_per_multiprocessor);
  SetCapability(device, get(cuda::kCapabilityMajor).value_or(-1),
                get(cuda::kCapabilityMinor).value_or(-1));
  SetComputeMode(device, get(cuda::kComputeMode).value_or(-1));
  if (const auto integrated = get(cuda::kIntegrated)) device.set_integrated(*integrated != 0);
  if (const auto ecc = get(cuda::kEccEnabled)) device.set_ecc_enabled(*ecc != 0);
  size_t total = 0;
  if (library.Call(cuda::kGetTotalMemory, &total, handle) == cuda::kSuccess && total > 0) {
    device.set_usable_memory(total);
  }
}

}  // namespace

void ProbeCuda(const std::optional<std::string>& driver_dir, Reporter& reporter) {
  // Nothing will be compiled, so cuInit need not load the JIT libraries.
  setenv("CUDA_FORCE_PRELOAD_LIBRARIES", "0", 1);
  const auto library = DriverLibrary::Load("libcuda.so.1", driver_dir, cuda::kNotFound, reporter);
  if (!library) return;
  Findings& findings = reporter.findings();
  int version = 0;
  if (library->Call(cuda::kGetVersion, &version) == cuda::kSuccess && version > 0) {
    (*findings.mutable_common()->mutable_environment())["cuda_driver"] = FormatCudaVersion(version);
  }

  int count = 0;
  int error = library->Call(cuda::kInit, 0);
  if (error == cuda::kSuccess) error = library->Call(cuda::kGetCount, &count);
  findings.set_init_error(error);
  // These two say that there is no GPU, or that the mask leaves none.
  if (error == cuda::kNoDevice || error == cuda::kInvalidDevice) return;
  if (error != cuda::kSuccess) {
    reporter.Conclude(error == cuda::kStubLibrary ? v1::OUTCOME_UNAVAILABLE : v1::OUTCOME_ERROR,
                      findings.library() + ": " + DescribeCudaError(error));
    return;
  }

  for (int ordinal = 0; ordinal < count; ++ordinal) {
    cuda::Device handle = 0;
    v1::Device device;
    if (library->Call(cuda::kGetDevice, &handle, ordinal) == cuda::kSuccess) {
      ReadCudaIdentity(*library, handle, device);
    }
    if (!device.has_uuid() && !device.has_pci_bus_id()) {
      reporter.Conclude(v1::OUTCOME_FAILED, fmt::format("CUDA cannot identify device {}", ordinal));
      continue;
    }
    device.set_ordinal(static_cast<uint32_t>(ordinal));
    ReadCudaAttributes(*library, handle, device);
    *findings.add_sightings()->mutable_device() = std::move(device);
    reporter.Publish();
  }
}

}  // namespace lsxpu
