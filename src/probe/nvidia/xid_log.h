#pragma once

#include <map>
#include <optional>
#include <string_view>

#include "lsxpu/v1/device.pb.h"
#include "probe/base/reporter.h"
#include "probe/base/sys_dir.h"

namespace lsxpu {

// The driver's error reports in the text of /dev/kmsg, by the address of their card and their code.
using XidsByCard = std::map<std::string, std::map<uint32_t, v1::Xid>>;
XidsByCard ParseXids(std::string_view log, std::optional<uint64_t> uptime_seconds);

// Sends a sighting for each card that has any.
void ProbeXids(const SysDir& root, Reporter& reporter);

void AddXids(const Findings& log, v1::Device& card);

}  // namespace lsxpu
