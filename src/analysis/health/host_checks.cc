#include <fmt/format.h>

#include "analysis/health/health_check.h"
#include "model/strings.h"

namespace lsxpu {
namespace {

std::optional<Opinion> JudgeMissingCards(const Facts& host) {
  const auto missing = host[host_field::kMissingCards];
  if (!missing) return {{v1::SEVERITY_OK, "every card that the kernel log names is still on PCI"}};
  return {{v1::SEVERITY_FAILURE,
           fmt::format("the kernel log names a card at {}, which is no longer on PCI",
                       Join(*missing, " and ")),
           "Power-cycle the machine. If it happens again, check the card's seating, power and "
           "cooling. If it was unplugged on purpose, clear the log with dmesg -C."}};
}

}  // namespace

HealthChecks HostChecks() {
  return {{"missing_card",
           {&host_field::kNumMissingCards, &host_field::kMissingCards},
           JudgeMissingCards}};
}

}  // namespace lsxpu
