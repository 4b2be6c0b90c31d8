// The one seam through which probes read files.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/cpu_list.h"
#include "model/file_descriptor.h"
#include "model/strings.h"

namespace lsxpu {

// A directory of the running machine or of a sysroot. Only regular files of bounded size are read,
// and in a sysroot no link leads out. A directory that could not be opened holds nothing.
class SysDir {
 public:
  static constexpr size_t kDefaultLimit = size_t{1} << 20U;

  struct Contents {
    std::optional<std::string> text;
    // The errno that says why there is no text.
    int error = 0;

    bool missing() const { return error == ENOENT; }
  };

  static SysDir Live();
  // Throws Error unless `path` is a directory that holds proc/ or sys/.
  static SysDir Sysroot(const std::string& path);

  explicit operator bool() const { return static_cast<bool>(fd_); }
  bool live() const { return root_.empty(); }
  // Where the directory really is.
  const std::string& path() const { return path_; }

  SysDir Dir(const std::string& name) const;
  bool Exists(const std::string& name) const;
  // The path that `name` has on its own machine once links are followed.
  std::optional<std::string> Resolve(const std::string& name) const;
  // The last component of a link's target, which need not exist.
  std::optional<std::string> LinkName(const std::string& name) const;
  // Whether `name` is a link to something that exists outside the sysroot.
  bool LeadsOutside(const std::string& name) const;

  struct Entry {
    enum class Type { kFile, kDirectory, kLink, kSpecial };
    std::string name;
    Type type;
  };
  // Sorted by name.
  std::vector<Entry> Entries() const;
  // The numbers of the entries named like "cpu12", ascending.
  std::vector<unsigned> Numbered(std::string_view prefix = "") const;

  Contents TryRead(const std::string& name, size_t limit = kDefaultLimit) const;
  // The first `size` bytes of a file of any length.
  std::optional<std::string> ReadStart(const std::string& name, size_t size) const;
  // Empty if the file cannot be read.
  std::string Read(const std::string& name) const { return TryRead(name).text.value_or(""); }
  // A short, non-empty value, cleaned for the record.
  std::optional<std::string> Line(const std::string& name) const;
  std::optional<CpuSet> CpuList(const std::string& name) const;
  // From whichever of a list file and a mask file can be read.
  std::optional<CpuSet> Cpus(const std::string& list_name, const std::string& mask_name) const;

  template <typename T = uint64_t>
  std::optional<T> Number(const std::string& name) const {
    return ParseInteger<T>(Trim(Read(name)));
  }

 private:
  FileDescriptor Open(const std::string& name, int flags, std::string* real_path = nullptr) const;
  std::optional<std::string> RealPath(const std::string& name) const;
  bool IsInside(const std::string& real_path) const;

  FileDescriptor fd_;
  std::string path_;
  // Empty on the running machine.
  std::string root_;
};

// The value of the first line that reads "key<separator>value", blanks aside.
std::optional<std::string_view> FindValue(std::string_view text, std::string_view key,
                                          char separator = ':');

}  // namespace lsxpu
