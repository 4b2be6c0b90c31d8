#include "probe/base/lock_folder.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "model/environment.h"
#include "model/error.h"
#include "model/inventory.h"
#include "model/printable.h"
#include "model/strings.h"

namespace lsxpu {

namespace {

constexpr const char* kUsualLockFolder = "/tmp/lsxpu-locks";

std::string ChosenLockFolder() {
  const std::string named = GetEnv("LSXPU_LOCK_DIR").value_or("");
  return named.empty() ? kUsualLockFolder : named;
}

}  // namespace

std::string LockFolder::PathFor(const v1::Device& device) {
  return ChosenLockFolder() + "/" + NameFor(device);
}

LockFolder::LockFolder(bool create) : path_(ChosenLockFolder()) {
  // Anyone can plant a link in /tmp.
  const int follow = path_ == kUsualLockFolder ? O_NOFOLLOW : 0;
  if (create) {
    const mode_t mask = umask(0);
    mkdir(path_.c_str(), 01777);
    error_ = errno;
    umask(mask);
  }
  folder_ = FileDescriptor(open(path_.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC | follow));
  if (!create || errno != ENOENT) error_ = errno;
}

std::string LockFolder::NameFor(const v1::Device& device) {
  std::string name = PlaceOf(device);
  for (char& c : name) {
    if (!IsLetter(c) && !IsDigit(c) && c != '-' && c != ':') c = '_';
  }
  return name + ".lock";
}

FileDescriptor LockFolder::Open(const std::string& name, int flags) const {
  errno = error_;
  if (!folder_) return FileDescriptor();
  FileDescriptor file(openat(folder_.get(), name.c_str(),
                             flags | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0666));
  struct stat status = {};
  if (!file || (fstat(file.get(), &status) == 0 && S_ISREG(status.st_mode))) return file;
  errno = ELOOP;
  return FileDescriptor();
}

std::string LockFolder::Complaint(const std::string& name) const {
  const std::string why = errno == ELOOP && folder_ ? "it is not a regular file" : ErrnoText();
  return "cannot use " + Printable(folder_ ? path_ + "/" + name : path_) + " for locks: " + why;
}

Answer<bool> LockFolder::IsHeld(const v1::Device& device) const {
  const FileDescriptor file = Open(NameFor(device), O_RDONLY);
  if (!file && errno == ENOENT) return false;
  struct flock lock = {.l_type = F_WRLCK};
  if (!file || fcntl(file.get(), F_OFD_GETLK, &lock) != 0)
    return Gap{Known::kFailed, Complaint(NameFor(device))};
  return lock.l_type != F_UNLCK;
}

FileDescriptor LockFolder::Take(const std::string& name) const {
  // In a sticky folder the kernel may refuse O_CREAT alone for a file of another user.
  const mode_t mask = umask(0);
  FileDescriptor file = Open(name, O_RDWR | O_CREAT | O_EXCL);
  umask(mask);
  if (!file && errno == EEXIST) file = Open(name, O_RDWR);
  struct flock lock = {.l_type = F_WRLCK};
  if (file && fcntl(file.get(), F_OFD_SETLK, &lock) == 0) return file;
  if (file && (errno == EAGAIN || errno == EACCES)) return FileDescriptor();
  throw Error(Complaint(name), "set LSXPU_LOCK_DIR to a local folder that all users may write to");
}

}  // namespace lsxpu
