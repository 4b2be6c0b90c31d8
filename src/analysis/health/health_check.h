#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/fields.h"
#include "model/inventory.h"

namespace lsxpu {

// What a health check looks at.
struct Patient {
  const v1::Device& card;
  // The host's cards of the same product, this one among them.
  const Devices& like_cards;
};

struct Opinion {
  v1::Severity severity;
  std::string message;
  // {card} and {reset} are filled in as the vendor's tools want them.
  std::string remedy;
};

// One finding of doctor. The judge says only what the known values show. Whether the check was
// skipped or is unknown follows from `fields`, so a judge cannot pass what was not read.
struct HealthCheck {
  std::string_view id;
  // All that the judge reads of the card. Without the first, the check cannot pass.
  Fields fields;
  // Nothing if it has no opinion.
  std::optional<Opinion> (*judge)(const Patient&);
  Kinds kinds = kAllKinds;
  // Off for a check of settings or records, of which only a failure bears on `healthy`.
  bool shows_health = true;
};

using HealthChecks = std::vector<HealthCheck>;

// One file each.
HealthChecks MemoryChecks();
HealthChecks LinkChecks();
HealthChecks HeatChecks();
HealthChecks DriverChecks();
HealthChecks XidChecks();
HealthChecks SettingChecks();

inline constexpr const char* kResetRemedy =
    "Once its work has stopped, reset the GPU ({reset}) or reboot.";
inline constexpr const char* kReplaceRemedy = "Take the card out of service and have it replaced.";

}  // namespace lsxpu
