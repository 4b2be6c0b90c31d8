#include "commands/commands.h"
#include "model/printable.h"
#include "query/requirement.h"
#include "query/term.h"
#include "source.h"

namespace lsxpu {

Truth RunGet(const Options& options, Console& console) {
  const Expression term = ParseTerm(options.arguments.front());
  Source source(options, console);
  // Held back: a shell would take part of an answer for the whole.
  std::string lines;
  Truth found = Truth::kTrue;
  std::string why_not;
  source.ForEachHost(KindsNeeded(term), [&](const v1::Host& host) {
    const TermValues result = EvaluateTerm(term, host, options.all);
    for (const std::string& value : result.values) lines += Printable(value) + "\n";
    if (result.found == Truth::kTrue || found == Truth::kUnknown) return;
    found = result.found;
    why_not = source.Prefix(host) + result.why_not;
  });
  // In a fleet, a host without such a device just adds no line.
  if (found == Truth::kUnknown || lines.empty()) {
    console.Note(why_not);
    return found;
  }
  console.Write(lines);
  return Truth::kTrue;
}

}  // namespace lsxpu
