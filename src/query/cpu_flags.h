// The names of the CPU's features.
#pragma once

#include <string>
#include <string_view>

#include "model/field.h"

namespace lsxpu {

// Throws Error, with a repair, for the name of a whole family or level.
void RequireOneFlag(std::string_view literal);

// By the kernel's name, or by one that compilers and manuals use.
bool HasCpuFlag(const List& flags, std::string_view literal);

// Throws Error if the CPU lacks the flag and it looks like a slip for one that Linux has. A flag
// that is only newer than this release passes.
void RequireNoSlip(const List& flags, std::string_view literal);

}  // namespace lsxpu
