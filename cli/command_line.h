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

  // Throws Error for what does not fit the command.
  Options Checked() const;

 private:
  void Parse(std::vector<std::string> words);
  void FindCommand();
  void RequireOwnFlags() const;
  void RequireArguments() const;

  Options options_;
  // By name, known or not.
  std::vector<std::string> words_;
  std::vector<std::string> flags_;
  std::optional<std::string> parse_error_;
  const Command* command_;
  bool named_ = false;
};

}  // namespace lsxpu
