#include "probe/capture/censor.h"

#include <fmt/format.h>

#include <algorithm>

#include "model/hash.h"

namespace lsxpu {
namespace {

bool IsCgroupMount(std::string_view line) {
  return Contains(line, " cgroup ") || Contains(line, " cgroup2 ") || Contains(line, " cpuset ");
}

// `edit` gives a line's new text, or nothing to leave it out.
template <typename Edit>
std::string EditLines(std::string_view text, const Edit& edit) {
  std::string result;
  auto lines = Split(text, '\n');
  if (lines.back().empty()) lines.pop_back();
  for (const std::string_view line : lines) {
    if (const std::optional<std::string> edited = edit(line)) result += *edited + "\n";
  }
  return result;
}

std::string KeepLines(std::string_view text, std::string_view start) {
  return EditLines(text, [&](std::string_view line) {
    return line.starts_with(start) ? std::optional<std::string>(line) : std::nullopt;
  });
}

// GUIDs and MAC addresses get into the names of Hyper-V's buses and of network cards.
std::string ScrambleLongHex(std::string text) {
  constexpr size_t kShortest = 12;
  constexpr const char* kOfHex = "0123456789abcdefABCDEF-";
  for (size_t at = text.find_first_of(kOfHex); at != std::string::npos;) {
    const size_t end = std::min(text.find_first_not_of(kOfHex, at), text.size());
    if (end - at >= kShortest) text.replace(at, end - at, Scramble(text.substr(at, end - at), 16));
    at = text.find_first_of(kOfHex, end);
  }
  return text;
}

// An id that tells cards apart gets a stand-in, and any other goes.
std::optional<std::string> HideIdentifier(std::string_view line) {
  const std::string lower = Lower(line);
  if (lower.starts_with("serial") ||
      (lower.starts_with("processor ") && Contains(lower, "identification"))) {
    const size_t machine = line.find("machine = ");
    return machine == std::string_view::npos
               ? std::nullopt
               : std::optional("processor 0: " + std::string(line.substr(machine)));
  }
  if (line.starts_with("GPU UUID")) return ScrambleLongHex(std::string(line));
  for (const std::string_view key : {"unique_id ", "hive_id "}) {
    if (line.starts_with(key) && line.substr(key.size()) != "0")
      return fmt::format("{}{}", key, StableHash(line));
  }
  return std::string(line);
}

}  // namespace

Censor::Censor(const SysDir& root) {
  constexpr size_t kLongestTable = size_t{64} << 20U;
  for (const auto& [table, column] :
       {std::pair("proc/self/mountinfo", 4U), std::pair("proc/mounts", 1U)}) {
    const std::string text = root.Text(table, kLongestTable).ValueOr("");
    for (const std::string_view line : Split(text, '\n')) {
      if (const auto words = Words(line); IsCgroupMount(line) && words.size() > column)
        cgroup_mounts_.emplace_back(words[column]);
    }
  }
  const std::string text =
      root.Text("proc/self/cgroup").ValueOr("") + "\n" + root.Text("proc/self/cpuset").ValueOr("");
  for (const std::string_view line : Split(text, '\n')) {
    for (const std::string_view name :
         Split(line.substr(std::min(line.find('/'), line.size())), '/')) {
      if (!name.empty() && name != "..") cgroup_names_.emplace(name);
    }
  }
}

bool Censor::Admits(const std::string& path) const {
  const auto within = [&](const std::string& top) {
    return (path + "/").starts_with(top + "/") || top.starts_with(path + "/");
  };
  const std::string_view name = Split(path, '/').back();
  const bool of_a_process = path.starts_with("/proc/") && IsDigit(path[6]);
  return (within("/proc") || within("/sys") || std::ranges::any_of(cgroup_mounts_, within)) &&
         !of_a_process && name != "hostname" && name != "boot_id";
}

std::string Censor::CgroupPath(std::string_view path) const {
  std::vector<std::string> names;
  for (const std::string_view name : Split(path, '/'))
    names.push_back(cgroup_names_.contains(name) ? fmt::format("{:08x}", StableHash(name) >> 32U)
                                                 : std::string(name));
  return Join(names, "/");
}

std::string Censor::Path(const std::string& path) const {
  for (const std::string& mount : cgroup_mounts_) {
    if (path.starts_with(mount + "/")) return mount + CgroupPath(path.substr(mount.size()));
  }
  return ScrambleLongHex(path);
}

std::string Censor::Contents(const std::string& path, const std::string& text) const {
  const std::string_view name = Split(path, '/').back();
  if (name == "serial_number" || name == "unique_id")
    return Scramble(Trim(text), name == "unique_id" ? 16 : 10) + "\n";
  if (path == "/proc/self/status") return KeepLines(text, "Cpus_allowed_list");
  if (name == "hwloc-nofile-info") return KeepLines(text, "Architecture");
  // Its last words name who built the module, and where.
  if (path == "/proc/driver/nvidia/version")
    return text.substr(0, text.find_first_of("(\n")) + "\n";
  if (path == "/proc/self/cgroup" || path == "/proc/self/cpuset") {
    return EditLines(text, [&](std::string_view line) {
      const size_t slash = std::min(line.find('/'), line.size());
      return std::string(line.substr(0, slash)) + CgroupPath(line.substr(slash));
    });
  }
  if (name == "mountinfo" || name == "mounts") {
    return EditLines(text, [&](std::string_view line) -> std::optional<std::string> {
      const auto given = Words(line);
      std::vector<std::string> words(given.begin(), given.end());
      if (!IsCgroupMount(line) || words.size() < 4) return std::nullopt;
      if (name == "mountinfo") words[3] = CgroupPath(words[3]);
      return Join(words, " ");
    });
  }
  return name == "cpuinfo" || name == "properties" || name == "information"
             ? EditLines(text, HideIdentifier)
             : text;
}

}  // namespace lsxpu
