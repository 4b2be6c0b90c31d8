// Builds files with GPU code from their formats, so that no Toolkit is needed.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace lsxpu::gpu_files {

inline constexpr uint64_t kLz4 = 0x2000;
inline constexpr uint64_t kZstd = 0x8000;
inline constexpr uint64_t kOneChip = 0x100000;
inline constexpr uint64_t kFamily = 0x200000;

// Names and contents. A shared library, which needs `needed` if that is given.
using Sections = std::vector<std::pair<std::string, std::string>>;
std::string Library(const Sections& sections, const std::string& needed = "");
std::string Archive(const std::vector<std::string>& members);

// Of CUDA 12.6 and before if `toolkit` says so, and else in the newer layout.
std::string CubinFile(unsigned sm, bool one_chip = false, unsigned toolkit = 130,
                      bool hollow = false);

// Entries of a container. `isa` is 86 for PTX 8.6.
std::string Cubin(unsigned sm, uint64_t flags = 0, unsigned toolkit = 130, bool hollow = false);
std::string Ptx(unsigned sm, uint64_t flags = 0, unsigned isa = 90);
std::string LtoIr(unsigned sm);
std::string Container(const std::string& entries);
inline std::string CudaLibrary(const std::string& entries) {
  return Library({{".nv_fatbin", Container(entries)}});
}

std::string Bundle(const std::vector<std::string>& targets);
std::string PackedBundle(unsigned version, bool zstd, const std::string& bundle);
inline std::string HipLibrary(const std::string& bundles) {
  return Library({{".hip_fatbin", bundles}});
}

// One of each layout, to start mutations from.
std::vector<std::string> Samples();

}  // namespace lsxpu::gpu_files
