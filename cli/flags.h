// Every flag, declared once for the parser, --help, the manual and the completions.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "options.h"

namespace lsxpu {

// What a shell should offer for a flag's value or a command's argument.
enum class Offer {
  kNothing,
  kWords,
  kFormats,
  kFiles,
  kFolders,
  kColumns,
  kConditions,
  kTerms,
  kSelectors
};

struct Flag {
  // "-n, --count N".
  std::string Usage() const;

  std::string_view name;
  // The placeholder. Empty for a switch.
  std::string_view value;
  std::variant<bool Options::*, std::optional<std::string> Options::*,
               std::vector<std::string> Options::*>
      target;
  std::string_view help;
  Offer offer = Offer::kNothing;
  std::vector<std::string> words;
  std::string_view short_name;
};

const std::vector<Flag>& Flags();
// By its long or short name. Null if there is none.
const Flag* FindFlag(std::string_view name);

}  // namespace lsxpu
