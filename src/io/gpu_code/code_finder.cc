#include "io/gpu_code/code_finder.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>
#include <deque>
#include <filesystem>
#include <set>

#include "io/gpu_code/code_reader.h"
#include "model/error.h"
#include "model/file_descriptor.h"
#include "model/printable.h"
#include "model/strings.h"

namespace lsxpu {
namespace {

GpuCode ReadRegularFile(const std::string& path, LooseCode loose) {
  // It may have become a FIFO since it was looked at.
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  struct stat status = {};
  if (!file || fstat(file.get(), &status) != 0) throw Error(ErrnoText());
  return ReadGpuCode(file.get(), static_cast<uint64_t>(status.st_size), loose);
}

// Its files look regular, but reading one can touch a device.
bool IsKernelFolder(const std::string& path) {
  struct statfs system = {};
  return statfs(path.c_str(), &system) == 0 &&
         (system.f_type == PROC_SUPER_MAGIC || system.f_type == SYSFS_MAGIC);
}

class FolderWalk {
 public:
  explicit FolderWalk(const std::function<void()>& on_each_file) : on_each_file_(on_each_file) {}

  CodeSet Run(const std::string& top) {
    for (waiting_ = {top}; !waiting_.empty();) {
      const std::string path = std::move(waiting_.front());
      waiting_.pop_front();
      try {
        Visit(path);
      } catch (const Error& error) {
        files_.push_back({.path = Printable(path), .damage = error.what()});
      }
    }
    std::ranges::sort(files_, {}, &CodeFile::path);
    std::ranges::sort(left_out_);
    return {std::move(files_), std::move(left_out_)};
  }

 private:
  void Visit(const std::string& path) {
    struct stat status = {};
    if (stat(path.c_str(), &status) != 0) {
      if (errno != ENOENT && errno != ELOOP && errno != ENOTDIR) throw Error(ErrnoText());
      if (Contains(Split(path, '/').back(), ".so")) throw Error("the link leads nowhere");
      return;
    }
    if (!seen_.emplace(status.st_dev, status.st_ino).second) return;
    if (S_ISDIR(status.st_mode) && !IsKernelFolder(path)) Enter(path);
    if (S_ISDIR(status.st_mode)) return;
    if (!S_ISREG(status.st_mode))
      return left_out_.push_back({Printable(path), "it is no regular file"});
    on_each_file_();
    GpuCode code = ReadRegularFile(path, LooseCode::kSkip);
    if (!code.empty()) files_.push_back({Printable(path), std::move(code)});
  }

  // Links come last, so that a file goes by its own name.
  void Enter(const std::string& folder) {
    std::error_code error;
    for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
         entry.increment(error)) {
      std::error_code ignored;
      entry->is_symlink(ignored) ? waiting_.push_back(entry->path())
                                 : waiting_.push_front(entry->path());
    }
    if (error) throw Error(error.message());
  }

  const std::function<void()>& on_each_file_;
  std::deque<std::string> waiting_;
  std::set<std::pair<dev_t, ino_t>> seen_;
  std::vector<CodeFile> files_;
  std::vector<Omission> left_out_;
};

}  // namespace

CodeSet FindGpuCode(const std::string& path, const std::function<void()>& on_each_file) {
  try {
    struct stat status = {};
    if (stat(path.c_str(), &status) != 0) throw Error(ErrnoText());
    if (S_ISDIR(status.st_mode)) return FolderWalk(on_each_file).Run(path);
    if (!S_ISREG(status.st_mode)) throw Error("it is neither a regular file nor a folder");
    GpuCode code = ReadRegularFile(path, LooseCode::kRead);
    if (code.empty()) return {};
    return {.files = {{Printable(path), std::move(code)}}};
  } catch (const Error& error) {
    throw error.In(Printable(path));
  }
}

}  // namespace lsxpu
