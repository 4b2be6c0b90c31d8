// The text of diff and outliers.
#pragma once

#include <string>
#include <vector>

#include "io/text/style.h"
#include "lsxpu/v1/reports.pb.h"

namespace lsxpu {

// The changes of one host. Devices that changed alike share a line.
std::string ChangesText(const std::vector<v1::Change>& changes, bool fleet, const TextStyle& style);

std::string GroupsText(const std::vector<v1::HostGroup>& groups, const TextStyle& style);

}  // namespace lsxpu
