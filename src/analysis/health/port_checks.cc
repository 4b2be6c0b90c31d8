#include <fmt/format.h>

#include <algorithm>

#include "analysis/health/health_check.h"
#include "model/strings.h"

namespace lsxpu {
namespace {

// No file gives a port's top rate, so it is held to its like. A few faster ones may be of another
// network.
std::optional<Opinion> JudgePortRate(const Facts& port) {
  const auto rate = port[field::kRate];
  if (!rate) return std::nullopt;
  int lead_of_faster = 0;
  double fastest = *rate;
  for (const Facts& other : port.LikeCards()) {
    const auto its_rate = other[field::kRate];
    if (!its_rate || other[field::kLinkLayer] != port[field::kLinkLayer] ||
        other[field::kBoardId] != port[field::kBoardId])
      continue;
    lead_of_faster += its_rate > rate ? 1 : -1;
    fastest = std::max(fastest, *its_rate);
  }
  if (lead_of_faster < 0) return {{v1::SEVERITY_OK, fmt::format("{:g} Gb/s", *rate)}};
  return {{v1::SEVERITY_WARNING,
           fmt::format("it runs at {:g} Gb/s, and its like at {:g}", *rate, fastest),
           "Reseat or replace the cable, and check the port of the switch."}};
}

}  // namespace

HealthChecks PortChecks() {
  return {{"rdma_port", {&field::kRate, &field::kLinkLayer, &field::kBoardId}, JudgePortRate}};
}

}  // namespace lsxpu
