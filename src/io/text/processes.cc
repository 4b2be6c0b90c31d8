#include "io/text/processes.h"

#include "io/text/table.h"
#include "model/units.h"

namespace lsxpu {

std::string ProcessesText(const std::vector<v1::Process>& processes, const TextStyle& style) {
  if (processes.empty()) return "";
  Table table({{"DEVICE"}, {"PID", true}, {"USER"}, {"MEMORY", true}, {"COMMAND", false, 12}});
  for (const v1::Process& process : processes) {
    const std::string command = process.has_command() ? process.command() : "(out of sight)";
    table.Add(
        {{process.device()},
         {std::to_string(process.pid())},
         {process.user()},
         {process.has_memory_used()
              ? FormatQuantity(static_cast<double>(process.memory_used()), v1::FieldInfo::BYTES)
              : ""},
         {(process.graphics() ? "[graphics] " : "") + command,
          process.has_command() ? Tone::kPlain : Tone::kFaint}});
  }
  return table.Flush(style);
}

}  // namespace lsxpu
