#include "io/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "model/error.h"
#include "model/printable.h"

namespace lsxpu {

OutputFile::OutputFile(const std::string& path) : path_(path) {
  struct stat old = {};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    fd_ = FileDescriptor(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (!fd_) Fail();
    return;
  }
  // Through a link, so that the link stays. The dot keeps a reader of the folder away.
  const std::filesystem::path target =
      exists ? std::filesystem::canonical(path) : std::filesystem::path(path);
  path_ = target;
  std::string name = target.parent_path() / ".lsxpu-XXXXXX";
  fd_ = FileDescriptor(mkostemp(name.data(), O_CLOEXEC));
  if (!fd_) Fail();
  temporary_ = name;
  const mode_t mask = umask(0);
  umask(mask);
  fchmod(fd_.get(), exists ? old.st_mode & 0777U : 0666U & ~mask);
}

OutputFile::~OutputFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void OutputFile::Fail() const {
  throw Error("cannot write " + Printable(path_) + ": " + ErrnoText());
}

void OutputFile::Write(std::string_view bytes) {
  if (!WriteAll(fd_.get(), bytes)) Fail();
}

void OutputFile::Commit() {
  if (temporary_.empty()) return;
  if (fsync(fd_.get()) != 0 || std::rename(temporary_.c_str(), path_.c_str()) != 0) Fail();
  temporary_.clear();
}

}  // namespace lsxpu
