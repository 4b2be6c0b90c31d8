#include "io/gpu_code/code_reader.h"

#include <ar.h>

#include <algorithm>
#include <string>
#include <vector>

#include "io/gpu_code/elf_file.h"
#include "io/gpu_code/fatbin.h"
#include "io/gpu_code/hip_bundle.h"
#include "model/error.h"
#include "model/strings.h"

namespace lsxpu {
namespace {

class CodeReader {
 public:
  explicit CodeReader(GpuCode& code) : code_(code), fatbins_(code), bundles_(code) {}

  void Read(const ByteRange& file, LooseCode loose) {
    const std::string start = file.Start(BundleReader::kMagic.size());
    if (start.starts_with(ARMAG)) {
      ReadArchive(file);
    } else if (start.starts_with(ElfFile::kMagic) && MachineOf(file) != EM_CUDA) {
      ReadHostFile(file);
    } else if (loose == LooseCode::kRead) {
      ReadLoose(file, start);
    }
    // cuFFT keeps all its code there.
    if (code_.cuda.empty() && !code_.hollow.empty()) {
      for (const ByteRange& section : data_) fatbins_.Search(section);
    }
    fatbins_.Finish();
  }

 private:
  static Elf64_Half MachineOf(const ByteRange& elf) { return elf.Read<Elf64_Ehdr>(0).e_machine; }

  void ReadLoose(const ByteRange& file, std::string_view start) {
    if (start.starts_with(ElfFile::kMagic)) fatbins_.ReadLooseCubin(ElfFile(file));
    if (start.starts_with(FatbinReader::kMagic)) fatbins_.ReadAll(file);
    if (start.starts_with(BundleReader::kMagic) || start.starts_with(BundleReader::kPackedMagic))
      bundles_.ReadAll(file);
  }

  void ReadArchive(const ByteRange& archive) {
    for (uint64_t at = SARMAG; at < archive.size();) {
      const auto header = archive.Read<ar_hdr>(at);
      const auto size = ParseInteger<uint64_t>(Trim({header.ar_size, sizeof header.ar_size}));
      if (!size) throw Error("a member of the archive has no valid header");
      const ByteRange member = archive.Part(at + sizeof header, *size);
      if (member.Start(ElfFile::kMagic.size()) == ElfFile::kMagic && MachineOf(member) != EM_CUDA)
        ReadHostFile(member);
      at += sizeof header + *size + *size % 2;
    }
  }

  void ReadHostFile(const ByteRange& file) {
    const ElfFile elf(file);
    const Elf64_Half type = elf.header().e_type;
    if (type == ET_CORE) return;
    const std::vector<Elf64_Shdr> sections = elf.Sections();
    if (sections.empty()) fatbins_.Search(file);
    for (const Elf64_Shdr& section : sections) {
      const std::string_view name = elf.NameOf(section);
      // The driver links the second anew from its PTX.
      if (name == ".nv_fatbin" || name == "__nv_relfatbin") {
        fatbins_.ReadAll(elf.ContentsOf(section));
      } else if (name == ".hip_fatbin") {
        bundles_.ReadAll(elf.ContentsOf(section));
      } else if (name == ".rocm_kpack_ref") {
        bundles_.AddOpaque("code in kpack files");
      } else if (section.sh_type == SHT_PROGBITS &&
                 (section.sh_flags & (SHF_ALLOC | SHF_EXECINSTR)) == SHF_ALLOC &&
                 section.sh_size > sizeof(Elf64_Ehdr)) {
        data_.push_back(elf.ContentsOf(section));
      }
    }
    if (code_.cuda.empty() && code_.hollow.empty()) return;
    for (std::string_view library : elf.NeededLibraries()) {
      if (ConsumePrefix(library, "libcudart.so."))
        code_.cuda_major = std::max(
            code_.cuda_major, ParseInteger<unsigned>(Split(library, '.').front()).value_or(0));
    }
  }

  GpuCode& code_;
  FatbinReader fatbins_;
  BundleReader bundles_;
  std::vector<ByteRange> data_;
};

}  // namespace

GpuCode ReadGpuCode(int fd, uint64_t size, LooseCode loose) {
  ByteRange::File file(fd, size);
  GpuCode code;
  CodeReader(code).Read(ByteRange(file), loose);
  return code;
}

}  // namespace lsxpu
