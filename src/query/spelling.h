// Literals for text fields, as people write them.
#pragma once

#include <string>
#include <string_view>

#include "model/field.h"

namespace lsxpu {

// Brings a literal to the one spelling that the record has. Throws Error, with a repair, for one
// that could never match.
std::string SpellAsRecorded(const Field& field, const std::string& literal);

// Whether a value is what a literal in that spelling means.
bool IsMeant(const Field& field, std::string_view found, std::string_view wanted);

// The text for `~`, in lower case. Throws Error for a pattern.
std::string SpellAsPart(const std::string& pasted);

}  // namespace lsxpu
