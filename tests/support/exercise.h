// Puts arbitrary bytes through one of our parsers, and uses what it accepts. Shared by the
// property tests and the fuzzers. Each returns whether the input was accepted, and throws
// std::logic_error where an invariant breaks.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "io/format.h"
#include "lsxpu/v1/inventory.pb.h"

namespace lsxpu {

bool ExerciseExpression(std::string_view text);
bool ExerciseTfName(std::string_view text);
bool ExerciseMasks(std::string_view text);
bool ExerciseSnapshot(std::string_view bytes);
bool ExerciseGpuCode(std::string_view bytes);
bool ExerciseLinkage(std::string_view bytes);
bool ExerciseWheel(std::string_view bytes);
bool ExerciseMetadata(std::string_view text);

// Throws Error.
std::vector<v1::Host> ReadHosts(std::string_view bytes, Format format);

}  // namespace lsxpu
