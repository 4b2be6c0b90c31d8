#include "analysis/diff.h"

#include <map>

#include "commands/commands.h"
#include "io/text/drift.h"
#include "model/inventory.h"
#include "model/printable.h"
#include "source.h"

namespace lsxpu {
namespace {

// Serialised, in which form a host is several times smaller.
using PackedHosts = std::map<std::string, std::string>;

PackedHosts LoadHosts(Source& source) {
  PackedHosts hosts;
  source.ForEachHost(Kinds::All(),
                     [&](const v1::Host& host) { hosts[host.name()] = host.SerializeAsString(); });
  return hosts;
}

std::unique_ptr<v1::Host> Unpack(const PackedHosts& hosts, const std::string& name) {
  const auto found = hosts.find(name);
  auto host = std::make_unique<v1::Host>();
  return found != hosts.end() && host->ParseFromString(found->second) ? std::move(host) : nullptr;
}

// The names of the hosts to compare, old and new.
std::map<std::string, std::string> PairHosts(const PackedHosts& before, const PackedHosts& after,
                                             bool after_is_live) {
  const std::string& first = after.begin()->first;
  // Two single hosts are meant to be compared, whatever their names.
  if (before.size() == 1 && after.size() == 1) return {{before.begin()->first, first}};
  if (after_is_live) {
    if (!before.contains(first)) throw Error("the baseline has no host named " + Quoted(first));
    return {{first, first}};
  }
  std::map<std::string, std::string> pairs;
  for (const PackedHosts* side : {&before, &after}) {
    for (const auto& [name, bytes] : *side) pairs[name] = name;
  }
  return pairs;
}

}  // namespace

Truth RunDiff(const Options& options, Console& console) {
  Options new_options = options;
  new_options.arguments = {options.arguments.front()};
  if (options.arguments.size() == 2) {
    if (!options.from.empty()) throw Error("NEW and --from both name the new state");
    new_options.from = {options.arguments.back()};
  }
  const Options old_options = {.from = {options.arguments.front()},
                               .input_format = options.input_format};
  Source old_source(old_options, console);
  old_source.KeepQuiet();
  Source new_source(new_options, console);
  const bool text = options.format.value_or(Format::kText) == Format::kText;
  ReportWriter writer = console.WriterFor(*v1::DiffReport::descriptor(), options);
  const PackedHosts before = LoadHosts(old_source);
  const PackedHosts after = LoadHosts(new_source);

  const auto pairs = PairHosts(before, after, new_options.from.empty());
  Truth unchanged = Truth::kTrue;
  for (const auto& [old_name, new_name] : pairs) {
    const auto new_host = Unpack(after, new_name);
    const std::vector<v1::Change> changes = Diff(Unpack(before, old_name).get(), new_host.get());
    unchanged = And(unchanged, IsUnchanged(changes));
    if (new_host && HasFailedProbe(*new_host, Kinds::All()))
      unchanged = And(unchanged, Truth::kUnknown);
    if (text) {
      console.Write(ChangesText(changes, pairs.size() > 1, Console::Style(options)));
      continue;
    }
    for (const v1::Change& change : changes) writer.Add(change);
  }
  if (!text) {
    v1::DiffReport rest;
    rest.set_verdict(VerdictOf(unchanged));
    *rest.mutable_problems() = new_source.problems();
    writer.Finish(rest);
  }
  return unchanged;
}

}  // namespace lsxpu
