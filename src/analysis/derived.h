#pragma once

#include "model/inventory.h"

namespace lsxpu {

// Fills in what follows from the rest of the record, for a probed host and a loaded one alike.
void DeriveFields(Needs needs, v1::Host& host);

}  // namespace lsxpu
