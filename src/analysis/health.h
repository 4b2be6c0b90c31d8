#pragma once

#include <vector>

#include "lsxpu/v1/reports.pb.h"

namespace lsxpu {

// One finding for each check that a card of this vendor can have, passed and skipped ones too.
std::vector<v1::Finding> JudgeHealth(const v1::Device& card);

}  // namespace lsxpu
