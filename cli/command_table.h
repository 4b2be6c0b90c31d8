// Every command, declared once for the parser, --help, the manual and the completions.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "console.h"
#include "flags.h"
#include "model/truth.h"

namespace lsxpu {

struct Command {
  // What people want to do, by which --help sorts them.
  enum class Group : uint8_t { kGate, kRun, kLook, kFleet, kOther };

  struct Example {
    std::string_view purpose;
    std::string_view line;
  };

  std::vector<const Flag*> OwnFlags() const;
  // What the flag's value can be, as far as that is a closed set.
  std::vector<std::string> WordsFor(const Flag& flag) const;

  // Two words for a subcommand.
  std::string_view name;
  std::string_view arguments;
  Truth (*run)(const Options&, Console&);
  Group group;
  std::string_view summary;
  std::string_view description;
  // Names, between blanks.
  std::string flags;
  std::vector<Format> formats;
  std::vector<Example> examples;
  size_t least_arguments = 0;
  size_t most_arguments = SIZE_MAX;
  // What to offer for the first argument, and for the others.
  Offer first = Offer::kSelectors;
  Offer rest = Offer::kSelectors;
  std::vector<std::string> first_words;
};

// The first is the default.
const std::vector<Command>& Commands();
// What can come first on the command line.
std::vector<std::string> CommandWords();

}  // namespace lsxpu
