#pragma once

#include <string>

#include "probe/probe.h"

namespace lsxpu {

// Copies the files that the probes read into a folder that exists, so that it serves as a sysroot.
// Returns why the copy is not whole, if it is not. Throws Error.
std::optional<std::string> CaptureFiles(ProbeOptions options, const std::string& folder);

}  // namespace lsxpu
