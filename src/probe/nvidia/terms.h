// How the values that NVML and CUDA share are put into the record.
#pragma once

#include <string>
#include <string_view>

#include "lsxpu/v1/device.pb.h"

namespace lsxpu {

// A stub library cannot even name its errors, so the names are ours.
std::string DescribeNvmlError(int error);
std::string DescribeCudaError(int error);

void SetComputeMode(v1::Device& device, int mode);
// Ignores text that is no address.
void SetPciAddress(v1::Device& device, std::string_view text);

// 12040 is "12.4".
std::string FormatCudaVersion(int version);

// "3g.40gb" from "NVIDIA H100 80GB HBM3 MIG 3g.40gb". Empty for a whole GPU.
std::string MigProfileOf(const std::string& model);

}  // namespace lsxpu
