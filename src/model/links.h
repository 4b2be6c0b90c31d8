#pragma once

#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "lsxpu/v1/inventory.pb.h"

namespace lsxpu {

// A link of the GPUs' own, as opposed to a way over PCIe.
inline bool IsFabric(v1::LinkType type) {
  return type == v1::LINK_TYPE_NVLINK || type == v1::LINK_TYPE_NVSWITCH ||
         type == v1::LINK_TYPE_XGMI;
}

// Lower is nearer. A type that is not known ranks just before the way between NUMA nodes.
int DistanceOf(v1::LinkType type);

// "nvswitch x18", "host_bridge", or "unknown".
std::string DescribeLink(const v1::Link& link);

// The links of a host or a topology by their ends, in either order. They must outlive the index.
class LinkIndex {
 public:
  explicit LinkIndex(const google::protobuf::RepeatedPtrField<v1::Link>& links);

  // An empty link if nothing is known of the way between the two.
  const v1::Link& Between(std::string_view a, std::string_view b) const;
  const v1::Link& Between(const v1::Device& a, const v1::Device& b) const;

 private:
  std::map<std::pair<std::string_view, std::string_view>, const v1::Link*> links_;
};

}  // namespace lsxpu
