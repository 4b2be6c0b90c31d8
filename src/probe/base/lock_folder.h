#pragma once

#include <string>

#include "lsxpu/v1/device.pb.h"
#include "model/file_descriptor.h"
#include "probe/base/answer.h"

namespace lsxpu {

inline constexpr const char* kLocksProbe = "locks";

// The folder of lock files that all users share: LSXPU_LOCK_DIR, else /tmp/lsxpu-locks. A lock
// belongs to an open file, so children inherit it and it ends with the last of them, however they
// end. No link in the folder is followed, and no file is written to.
class LockFolder {
 public:
  // With `create` it is made if it is missing.
  explicit LockFolder(bool create = false);

  // Only looks, and so makes no one's attempt fail.
  Answer<bool> IsHeld(const v1::Device& device) const;
  // No descriptor if another holds it. Throws Error if the folder or the file cannot be used.
  FileDescriptor Take(const std::string& name) const;

  // Touches no file.
  static std::string PathFor(const v1::Device& device);
  // The same under any mask.
  static std::string NameFor(const v1::Device& device);

 private:
  FileDescriptor Open(const std::string& name, int flags) const;
  std::string Complaint(const std::string& name) const;

  std::string path_;
  FileDescriptor folder_;
  int error_ = 0;
};

}  // namespace lsxpu
