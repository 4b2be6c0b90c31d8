#pragma once

#include <string>
#include <vector>

#include "command_table.h"
#include "options.h"

namespace lsxpu {

class CommandLine {
 public:
  // Finds the command, before or after the flags, and never throws: how a later error is reported
  // depends on the command.
  explicit CommandLine(std::vector<std::string> words);

  const Command& command() const { return *command_; }
  // False where the default command applies.
  bool named() const { return named_; }
  bool IsExportEnv() const;

  // Throws Error.
  Options Parse() const;

 private:
  void RequireKnownFlags() const;
  void RequireArguments(const Options& options) const;

  // Without the command's name and what follows "--".
  std::vector<std::string> words_;
  std::vector<std::string> after_dashes_;
  std::vector<std::string> flag_names_;
  std::vector<std::string> arguments_;
  const Command* command_;
  bool named_ = false;
};

}  // namespace lsxpu
