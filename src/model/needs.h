#pragma once

#include "lsxpu/v1/options.pb.h"
#include "model/enum_set.h"

namespace lsxpu {

using Kinds = EnumSet<v1::Kind>;
using Topics = EnumSet<v1::Topic>;

inline constexpr Kinds kAllKinds = Kinds::UpTo(v1::Kind_MAX);
inline constexpr Kinds kCpuKind = {v1::KIND_CPU};
inline constexpr Kinds kPortKind = {v1::KIND_RDMA};
inline constexpr Kinds kDeviceKinds = kAllKinds - kPortKind;
inline constexpr Kinds kCardKinds = kDeviceKinds - kCpuKind;
inline constexpr Topics kAllTopics = Topics::UpTo(v1::Topic_MAX);

// What a question asks of the probes. What it does not need stays unread, and so unknown.
struct Needs {
  bool Has(v1::Topic topic) const { return topics.Has(topic); }
  Needs operator|(Needs other) const { return {kinds | other.kinds, topics | other.topics}; }
  Needs& operator|=(Needs other) { return *this = *this | other; }

  Kinds kinds;
  Topics topics;
};

// All but what is read only when it is named.
inline constexpr Needs kEverything = {
    kAllKinds, kAllTopics - Topics{v1::TOPIC_OWNERS, v1::TOPIC_TIME, v1::TOPIC_EVENTS}};

}  // namespace lsxpu
