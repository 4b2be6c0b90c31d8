#pragma once

#include <map>
#include <string>
#include <vector>

#include "lsxpu/v1/reports.pb.h"
#include "model/value.h"

namespace lsxpu {

// Groups hosts by configuration. It keeps the names of the hosts, and each distinct fact once.
class Outliers {
 public:
  void Add(const v1::Host& host);
  // The largest group first, and each other with how it differs from that one. Last come the hosts
  // on which a probe failed.
  std::vector<v1::HostGroup> Groups() const;

 private:
  enum class Subject { kGpuCount, kHost, kCpu, kGpu, kLink };

  struct Topic {
    Subject subject;
    // Null for the count and the links.
    const Field* field;
    auto operator<=>(const Topic&) const = default;
  };

  // How many devices, or pairs of them, have each value.
  using Tally = std::map<Value, unsigned>;
  using Configuration = std::map<Topic, Tally>;
  using Fact = Configuration::value_type;

  Configuration ConfigurationOf(const v1::Host& host);
  double CanonicalRam(double bytes);
  static std::string Summary(const Configuration& configuration);
  static v1::HostGroup::Difference Describe(const Fact& fact, const Tally& extra,
                                            const Tally& missing);
  static void AddDifferences(const Configuration& odd, const Configuration& usual,
                             v1::HostGroup& group);

  // The first size that was seen of each class of RAM.
  std::vector<double> ram_sizes_;
  std::map<Fact, unsigned> fact_ids_;
  std::vector<const Fact*> facts_;
  std::map<std::vector<unsigned>, std::vector<std::string>> hosts_by_facts_;
  std::vector<std::string> unknown_hosts_;
};

}  // namespace lsxpu
