// The one file that includes CLI11, which is slow to compile.
#include "command_line.h"

#include <CLI/CLI.hpp>
#include <algorithm>

#include "model/printable.h"
#include "model/strings.h"
#include "model/suggest.h"
#include "query/selector.h"

namespace lsxpu {
namespace {

void Register(CLI::App& app, const Flag& flag, Options& options) {
  const std::string names =
      std::string(flag.short_name) + (flag.short_name.empty() ? "" : ",") + std::string(flag.name);
  if (const auto* on = std::get_if<bool Options::*>(&flag.target)) {
    app.add_flag_callback(names, [&options, on] { options.** on = true; })->disable_flag_override();
    return;
  }
  // As plain results, because CLI11 would read "[a,b]" or "{}" in a list as several values or none.
  CLI::Option* option = app.add_option(names, [&options, &flag](const CLI::results_t& values) {
    if (const auto* many = std::get_if<std::vector<std::string> Options::*>(&flag.target)) {
      options.** many = values;
    } else {
      options.*std::get<std::optional<std::string> Options::*>(flag.target) = values.back();
    }
    return true;
  });
  option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

std::optional<Format> ResolveFormat(const Command& command, const Options& options) {
  if (options.json && options.format_name.value_or("json") != "json")
    throw Error("--json and --format exclude each other");
  if (options.json) return Format::kJson;
  if (!options.format_name) return std::nullopt;
  return ParseFormat(*options.format_name, command.formats);
}

}  // namespace

CommandLine::CommandLine(std::vector<std::string> words) : command_(&Commands().front()) {
  const auto dashes = std::ranges::find(words, "--");
  if (dashes != words.end()) after_dashes_.assign(dashes + 1, words.end());
  for (auto word = words.begin(); word != dashes; ++word) {
    if (word->size() < 2 || !word->starts_with('-')) {
      arguments_.push_back(*word);
      continue;
    }
    // "--flag=value" and "-n2" hold their value.
    const std::string name = word->substr(0, word->starts_with("--") ? word->find('=') : 2);
    flag_names_.push_back(name);
    words_.push_back(*word);
    const Flag* flag = FindFlag(name);
    if (flag != nullptr && !flag->value.empty() && name == *word && word + 1 != dashes)
      words_.push_back(*++word);
  }
  if (!arguments_.empty() && arguments_.front() == "help") {
    arguments_.erase(arguments_.begin());
    words_.emplace_back("--help");
  }
  for (const Command& command : Commands()) {
    const auto name = Words(command.name);
    if (std::ranges::mismatch(name, arguments_).in1 != name.end()) continue;
    arguments_.erase(arguments_.begin(), arguments_.begin() + std::ssize(name));
    command_ = &command;
    named_ = true;
    break;
  }
}

bool CommandLine::IsExportEnv() const {
  return command_->name == "export" && std::ranges::find(arguments_, "env") != arguments_.end();
}

void CommandLine::RequireKnownFlags() const {
  const std::vector<const Flag*> own = command_->OwnFlags();
  const std::string see = "`lsxpu " + std::string(command_->name) + " --help` lists its flags";
  for (const std::string& name : flag_names_) {
    const Flag* flag = FindFlag(name);
    if (name == "--version" || std::ranges::find(own, flag) != own.end()) continue;
    if (flag != nullptr) throw Error(std::string(command_->name) + " has no flag " + name, see);
    std::vector<std::string> names;
    for (const Flag* candidate : own) names.emplace_back(candidate->name);
    throw Error("unknown flag " + Quoted(name), Suggest(name, names, see));
  }
}

void CommandLine::RequireArguments(const Options& options) const {
  const auto& given = options.arguments;
  if (!named_ && !given.empty() && !Selector::TryParse(given.front())) {
    if (given.front() == "autotune")
      throw Error("autotune needs a subcommand",
                  "write autotune show FILE or autotune verify FILE");
    const auto command = Nearest(given.front(), CommandWords());
    if (command && !Nearest(given.front(), KindWords())) {
      throw Error("unknown command " + Quoted(given.front()), "did you mean " + *command + "?");
    }
  }
  const std::string usage(
      Trim("usage: lsxpu " + std::string(command_->name) + " " + std::string(command_->arguments)));
  if (given.size() < command_->least_arguments) throw Error("an argument is missing", usage);
  if (given.size() > command_->most_arguments) {
    throw Error("unexpected argument " + Quoted(given[command_->most_arguments]), usage);
  }
}

Options CommandLine::Parse() const {
  RequireKnownFlags();
  Options options;
  CLI::App app;
  app.set_help_flag();
  for (const Flag& flag : Flags()) {
    // Registering a flag takes time, so only those that occur are.
    const auto names_it = [&](const std::string& name) { return FindFlag(name) == &flag; };
    if (flag.name == "--help" || std::ranges::any_of(flag_names_, names_it))
      Register(app, flag, options);
  }
  try {
    app.parse(std::vector(words_.rbegin(), words_.rend()));
  } catch (const CLI::ParseError& error) {
    throw Error(error.what(), "`lsxpu " + std::string(command_->name) + " --help` shows how");
  }
  options.arguments = arguments_;
  auto& rest = command_->name == "exec" ? options.program : options.arguments;
  rest.insert(rest.end(), after_dashes_.begin(), after_dashes_.end());
  if (options.help || options.version) return options;
  RequireArguments(options);
  options.format = ResolveFormat(*command_, options);
  return options;
}

}  // namespace lsxpu
