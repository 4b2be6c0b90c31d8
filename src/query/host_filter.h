#pragma once

#include <map>
#include <string>
#include <vector>

#include "lsxpu/v1/inventory.pb.h"
#include "query/expression.h"

namespace lsxpu {

// Which hosts of a fleet a question is about.
class HostFilter {
 public:
  // Takes the values of --host and --where. Throws Error.
  HostFilter(const std::vector<std::string>& host_lists,
             const std::vector<std::string>& conditions);

  // By the short form of its name too.
  bool IsListed(const v1::Host& host);
  // Whether its name alone makes a condition false.
  bool IsRuledOut(const v1::Host& host) const;
  // For each that was named and not met, a host whose probe failed: so no answer about it is a
  // pass.
  std::vector<v1::Host> StandInsForMissing() const;

 private:
  // Whether each was met.
  std::map<std::string, bool, std::less<>> named_;
  std::vector<Expression> conditions_;
};

}  // namespace lsxpu
