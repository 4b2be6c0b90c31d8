// The text of check, doctor and autotune verify. In a fleet, only what needs attention is shown.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "io/text/style.h"
#include "lsxpu/v1/reports.pb.h"
#include "model/truth.h"

namespace lsxpu {

// How many hosts came to each verdict.
struct HostTally {
  void Add(Truth truth);
  Truth Overall() const;
  // "998 of 1000 hosts pass, 2 fail".
  std::string Summary() const;

  size_t passed = 0;
  size_t failed = 0;
  size_t unknown = 0;
};

// Each takes the rows of one host.
std::string HostText(const std::vector<v1::CheckResult>& results, bool fleet,
                     const TextStyle& style);
std::string HostText(const std::vector<v1::Finding>& findings, bool fleet, const TextStyle& style);
std::string HostText(const std::vector<v1::Coverage>& results, bool fleet, const TextStyle& style);

}  // namespace lsxpu
