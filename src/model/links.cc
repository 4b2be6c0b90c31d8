#include "model/links.h"

#include <algorithm>

#include "model/fields.h"
#include "model/inventory.h"

namespace lsxpu {

int DistanceOf(v1::LinkType type) {
  // Without a default, so that a new type must be given its rank.
  switch (type) {
    case v1::LINK_TYPE_SAME_CARD:
      return 1;
    case v1::LINK_TYPE_NVLINK:
    case v1::LINK_TYPE_NVSWITCH:
    case v1::LINK_TYPE_XGMI:
      return 2;
    case v1::LINK_TYPE_PCIE_SWITCH:
      return 3;
    case v1::LINK_TYPE_PCIE_SWITCHES:
      return 4;
    case v1::LINK_TYPE_HOST_BRIDGE:
      return 5;
    case v1::LINK_TYPE_NUMA_NODE:
      return 6;
    case v1::LINK_TYPE_SYSTEM:
      return 8;
    case v1::LINK_TYPE_UNSPECIFIED:
    case v1::LinkType_INT_MIN_SENTINEL_DO_NOT_USE_:
    case v1::LinkType_INT_MAX_SENTINEL_DO_NOT_USE_:
      break;
  }
  return 7;
}

std::string DescribeLink(const v1::Link& link) {
  const std::string type = NameOf(link.type());
  return (type.empty() ? "unknown" : type) +
         (link.has_count() ? " x" + std::to_string(link.count()) : "");
}

LinkIndex::LinkIndex(const google::protobuf::RepeatedPtrField<v1::Link>& links) {
  for (const v1::Link& link : links) links_.try_emplace(std::minmax(link.from(), link.to()), &link);
}

const v1::Link& LinkIndex::Between(std::string_view a, std::string_view b) const {
  const auto found = links_.find(std::minmax(a, b));
  return found == links_.end() ? v1::Link::default_instance() : *found->second;
}

const v1::Link& LinkIndex::Between(const v1::Device& a, const v1::Device& b) const {
  return Between(PlaceOf(a), PlaceOf(b));
}

}  // namespace lsxpu
