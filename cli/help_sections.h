// What the manual says beyond the commands, flags and fields. --help repeats the short parts.
#pragma once

#include <string_view>
#include <vector>

namespace lsxpu {

struct HelpSection {
  struct Entry {
    std::string_view term;
    std::string_view meaning;
  };

  std::string_view title;
  std::string_view introduction;
  std::vector<Entry> entries;
};

inline constexpr std::string_view kTagline = "inspect the CPUs and GPUs of a Linux machine";

HelpSection SelectorsSection();
HelpSection ExpressionsSection();
HelpSection RequirementsSection();
HelpSection FormatsSection();
HelpSection EnvironmentSection();
HelpSection ExitStatusSection();

}  // namespace lsxpu
