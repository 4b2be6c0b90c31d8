#include "analysis/derived.h"

#include "analysis/health/healthy.h"
#include "model/fields.h"

namespace lsxpu {

void DeriveFields(Needs needs, v1::Host& host) {
  if ((field::kHealthy.topics - needs.topics).empty()) DeriveHealthy(host);
}

}  // namespace lsxpu
