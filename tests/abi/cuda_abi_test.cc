#include <gtest/gtest.h>

#include "abi/same_abi.h"

#ifdef LSXPU_HAVE_CUDA_H
#include <cuda.h>

namespace lsxpu {
namespace {

TEST(CudaAbi, ConstantsMatchTheHeader) {
  EXPECT_CONSTANT(cuda::kSuccess, CUDA_SUCCESS);
  EXPECT_CONSTANT(cuda::kInvalidValue, CUDA_ERROR_INVALID_VALUE);
  EXPECT_CONSTANT(cuda::kStubLibrary, CUDA_ERROR_STUB_LIBRARY);
  EXPECT_CONSTANT(cuda::kNoDevice, CUDA_ERROR_NO_DEVICE);
  EXPECT_CONSTANT(cuda::kInvalidDevice, CUDA_ERROR_INVALID_DEVICE);
  EXPECT_CONSTANT(cuda::kNotFound, CUDA_ERROR_NOT_FOUND);
  EXPECT_CONSTANT(cuda::kSystemNotReady, CUDA_ERROR_SYSTEM_NOT_READY);
  EXPECT_CONSTANT(cuda::kDriverMismatch, CUDA_ERROR_SYSTEM_DRIVER_MISMATCH);
  EXPECT_CONSTANT(cuda::kFirstMpsError, CUDA_ERROR_MPS_CONNECTION_FAILED);
  EXPECT_CONSTANT(cuda::kLastMpsError, CUDA_ERROR_MPS_CLIENT_TERMINATED);
  EXPECT_CONSTANT(cuda::kCompatNotSupported, CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE);
  EXPECT_CONSTANT(cuda::kThreadsPerBlock, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  EXPECT_CONSTANT(cuda::kSharedMemoryPerBlock, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK);
  EXPECT_CONSTANT(cuda::kWarpSize, CU_DEVICE_ATTRIBUTE_WARP_SIZE);
  EXPECT_CONSTANT(cuda::kClockKhz, CU_DEVICE_ATTRIBUTE_CLOCK_RATE);
  EXPECT_CONSTANT(cuda::kMultiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  EXPECT_CONSTANT(cuda::kIntegrated, CU_DEVICE_ATTRIBUTE_INTEGRATED);
  EXPECT_CONSTANT(cuda::kComputeMode, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE);
  EXPECT_CONSTANT(cuda::kEccEnabled, CU_DEVICE_ATTRIBUTE_ECC_ENABLED);
  EXPECT_CONSTANT(cuda::kMemoryClockKhz, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE);
  EXPECT_CONSTANT(cuda::kBusWidth, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH);
  EXPECT_CONSTANT(cuda::kL2CacheSize, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
  EXPECT_CONSTANT(cuda::kThreadsPerMultiprocessor,
                  CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
  EXPECT_CONSTANT(cuda::kCapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  EXPECT_CONSTANT(cuda::kCapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  EXPECT_CONSTANT(cuda::kSharedMemoryPerMultiprocessor,
                  CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
  EXPECT_CONSTANT(cuda::kRegistersPerMultiprocessor,
                  CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR);
  EXPECT_CONSTANT(cuda::kBlocksPerMultiprocessor,
                  CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR);
  EXPECT_CONSTANT(nvml::kModeProhibited, CU_COMPUTEMODE_PROHIBITED);
  EXPECT_CONSTANT(nvml::kModeExclusive, CU_COMPUTEMODE_EXCLUSIVE_PROCESS);
}

TEST(CudaAbi, SignaturesMatchTheHeader) {
  EXPECT_FUNCTION(cuda::kInit, cuInit);
  EXPECT_FUNCTION(cuda::kGetVersion, cuDriverGetVersion);
  EXPECT_FUNCTION(cuda::kGetCount, cuDeviceGetCount);
  EXPECT_FUNCTION(cuda::kGetDevice, cuDeviceGet);
  EXPECT_FUNCTION(cuda::kGetName, cuDeviceGetName);
  EXPECT_FUNCTION(cuda::kGetPciBusId, cuDeviceGetPCIBusId);
  EXPECT_FUNCTION(cuda::kGetTotalMemory, cuDeviceTotalMem_v2);
  EXPECT_FUNCTION(cuda::kGetUuid, cuDeviceGetUuid_v2);
  // The header maps the old name to the new function, which has the same signature.
  EXPECT_FUNCTION(cuda::kGetCardUuid, cuDeviceGetUuid);
  EXPECT_FUNCTION(cuda::kGetAttribute, cuDeviceGetAttribute);
}

}  // namespace
}  // namespace lsxpu

#else
TEST(CudaAbi, MatchesTheHeader) { GTEST_SKIP() << "CMake found no cuda.h of CUDA 13 or later"; }
#endif
