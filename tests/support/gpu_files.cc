#include "support/gpu_files.h"

#include <elf.h>
#include <fmt/format.h>
#include <lz4.h>
#include <zlib.h>
#include <zstd.h>

namespace lsxpu::gpu_files {
namespace {

template <typename... Values>
std::string Pack(const Values&... values) {
  return (std::string(reinterpret_cast<const char*>(&values), sizeof values) + ...);
}

std::string Padded(std::string bytes) { return bytes.append(-bytes.size() % 8, '\0'); }

std::string Compress(uint64_t flags, const std::string& bytes) {
  std::string packed(bytes.size() + 1024, '\0');
  uLongf size = packed.size();
  if ((flags & kLz4) != 0) {
    size = static_cast<uLongf>(LZ4_compress_default(
        bytes.data(), packed.data(), static_cast<int>(bytes.size()), static_cast<int>(size)));
  } else if ((flags & kZstd) != 0) {
    size = ZSTD_compress(packed.data(), size, bytes.data(), bytes.size(), 1);
  } else {
    compress(reinterpret_cast<Bytef*>(packed.data()), &size,
             reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  }
  return packed.substr(0, size);
}

std::string Elf(Elf64_Ehdr header, Sections sections) {
  std::string names(1, '\0');
  std::string body;
  std::string table = Pack(Elf64_Shdr{});
  sections.emplace_back(".shstrtab", "");
  for (const auto& [name, given] : sections) {
    Elf64_Shdr section = {.sh_name = static_cast<Elf64_Word>(names.size()),
                          .sh_type = SHT_PROGBITS,
                          .sh_flags = SHF_ALLOC,
                          .sh_offset = sizeof header + body.size()};
    names += name + '\0';
    const std::string& contents = name == ".shstrtab" ? names : given;
    section.sh_size = contents.size();
    if (name == ".dynamic") section.sh_type = SHT_DYNAMIC;
    section.sh_link = static_cast<Elf64_Word>(table.size() / sizeof section - 1);
    table += Pack(section);
    body += Padded(contents);
  }
  std::string_view(ELFMAG "\x02\x01\x01").copy(reinterpret_cast<char*>(header.e_ident), EI_OSABI);
  header.e_shoff = sizeof header + body.size();
  header.e_shentsize = sizeof(Elf64_Shdr);
  header.e_shstrndx = static_cast<Elf64_Half>(sections.size());
  header.e_shnum = header.e_shstrndx + 1;
  return Pack(header) + body + table;
}

std::string Entry(uint16_t kind, unsigned sm, uint64_t flags, unsigned isa,
                  const std::string& code) {
  const bool packed = (flags & (kLz4 | kZstd)) != 0;
  const std::string payload = packed ? Compress(flags, code) : code;
  return Pack(kind, uint16_t{0x101}, uint32_t{64}, uint64_t{Padded(payload).size()},
              static_cast<uint32_t>(packed ? payload.size() : 0), uint32_t{0},
              static_cast<uint16_t>(isa % 10), static_cast<uint16_t>(isa / 10), uint32_t{sm},
              uint64_t{0}, flags, uint64_t{0}, uint64_t{packed ? code.size() : 0}) +
         Padded(payload);
}

}  // namespace

std::string Library(const Sections& sections, const std::string& needed) {
  Sections all = sections;
  if (!needed.empty()) {
    all.emplace_back(".dynstr", needed + '\0');
    all.emplace_back(".dynamic", Pack(Elf64_Dyn{.d_tag = DT_NEEDED}));
  }
  return Elf({.e_type = ET_DYN, .e_machine = EM_X86_64}, all);
}

std::string Archive(const std::vector<std::string>& members) {
  std::string archive = "!<arch>\n";
  for (const std::string& member : members)
    archive += fmt::format("{:48}{:<10}`\n{}{}", "member/", member.size(), member,
                           member.size() % 2 == 0 ? "" : "\n");
  return archive;
}

std::string CubinFile(unsigned sm, bool one_chip, unsigned toolkit, bool hollow) {
  const bool old = toolkit <= 126;
  Elf64_Ehdr header = {.e_type = ET_EXEC,
                       .e_machine = EM_CUDA,
                       .e_version = old ? toolkit : 1,
                       .e_flags = old ? sm : sm << 8U};
  header.e_ident[EI_ABIVERSION] = old ? 7 : 8;
  Sections sections = {{hollow ? ".nv.info" : ".text.kernel", "code"}};
  if (toolkit >= 130) {
    sections.emplace_back(".note.nv.cuinfo",
                          std::string(28, '\0') + Pack(static_cast<uint16_t>(toolkit)));
    sections.emplace_back(".nv.compat", std::string{2, 9, one_chip ? '\1' : '\0', 0});
  } else if (one_chip) {
    header.e_flags |= old ? 0x800 : 0x8;
  }
  return Elf(header, sections);
}

std::string Cubin(unsigned sm, uint64_t flags, unsigned toolkit, bool hollow) {
  return Entry(2, sm, flags, 0, CubinFile(sm, (flags & kOneChip) != 0, toolkit, hollow));
}

std::string Ptx(unsigned sm, uint64_t flags, unsigned isa) {
  return Entry(1, sm, flags, isa, ".visible .entry k() { ret; }");
}

std::string LtoIr(unsigned sm) { return Entry(8, sm, 0, 0, "bitcode"); }

std::string Container(const std::string& entries) {
  return Pack(uint32_t{0xba55ed50}, uint16_t{1}, uint16_t{16}, uint64_t{entries.size()}) + entries;
}

std::string Bundle(const std::vector<std::string>& targets) {
  constexpr uint64_t kCodeAt = 640;
  std::vector<std::string> ids = {"host-x86_64-unknown-linux-gnu-"};
  for (const std::string& target : targets)
    ids.push_back(
        (target == "amdgcnspirv" ? "hip-spirv64-amd-amdhsa--" : "hipv4-amdgcn-amd-amdhsa--") +
        target);
  std::string bundle = "__CLANG_OFFLOAD_BUNDLE__" + Pack(uint64_t{ids.size()});
  for (const std::string& id : ids) bundle += Pack(kCodeAt, uint64_t{4}, uint64_t{id.size()}) + id;
  bundle.resize(kCodeAt);
  return bundle + "code";
}

std::string PackedBundle(unsigned version, bool zstd, const std::string& bundle) {
  const std::string packed = Compress(zstd ? kZstd : 0, bundle);
  std::string sizes = Pack(static_cast<uint32_t>(bundle.size()));
  if (version == 2) sizes = Pack(static_cast<uint32_t>(24 + packed.size())) + sizes;
  if (version >= 3) sizes = Pack(uint64_t{32 + packed.size()}, uint64_t{bundle.size()});
  return "CCOB" + Pack(static_cast<uint16_t>(version), static_cast<uint16_t>(zstd)) + sizes +
         "hashhash" + packed;
}

std::vector<std::string> Samples() {
  const std::string container = Container(Cubin(80, kLz4) + Cubin(90, kZstd | kOneChip) + Ptx(90));
  const std::string bundle = Bundle({"gfx90a:xnack-", "gfx11-generic", "amdgcnspirv"});
  return {
      container,
      bundle,
      CubinFile(100, true),
      CubinFile(90, true, 124),
      Library({{".nv_fatbin", container + container}}, "libcudart.so.13"),
      Library({{".nv_fatbin", Container(Cubin(75, 0, 130, true))}, {".ldata", "data" + container}}),
      Archive({"odd", CudaLibrary(LtoIr(80)), HipLibrary(bundle)}),
      HipLibrary(PackedBundle(1, false, bundle) + PackedBundle(1, true, bundle) +
                 std::string(40, '\0') + PackedBundle(2, false, bundle) +
                 PackedBundle(3, true, bundle))};
}

}  // namespace lsxpu::gpu_files
