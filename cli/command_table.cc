#include "command_table.h"

#include <algorithm>

#include "commands/commands.h"
#include "convert/exports.h"
#include "model/strings.h"

namespace lsxpu {
namespace {

std::vector<Format> ReportFormats(std::initializer_list<Format> more = {}) {
  std::vector formats = {Format::kText,   Format::kJson,      Format::kJsonl,
                         Format::kCsv,    Format::kProtojson, Format::kTextproto,
                         Format::kBinary, Format::kDelimited};
  formats.insert(formats.end(), more);
  return formats;
}

std::vector<Command> MakeCommands() {
  static const std::string kOfExport = "TARGET is one of " + Join(ExportNames(), ", ") +
                                       ". On failure nothing is printed, except that env prints "
                                       "false, and prometheus and labels what is known.";
  const std::string probing = " --sysroot --driver-dir --timeout --task --debug";
  const std::string sources = " --from --host --from-attributes --input-format" + probing;
  const std::string report = " --format --json --no-header";
  const std::string listing = "--where --all --as --columns --sort --units" + report + sources;
  const std::vector<Format> verdict_formats = ReportFormats({Format::kJunit, Format::kMarkdown});
  const std::vector<Format> gate_formats =
      ReportFormats({Format::kJunit, Format::kMarkdown, Format::kOneline});
  return {
      {.name = "list",
       .arguments = "[SEL...]",
       .run = RunList,
       .summary = "One row for each device, usable or not (the default)",
       .description =
           "A device that this process cannot use is listed with its state and the reason.",
       .flags = listing + " --every --count",
       .formats = ReportFormats({Format::kMarkdown}),
       .examples = {{"Keep a log",
                     "lsxpu list gpu --every 1s --count 1 --columns time,name,utilization,power "
                     "--format csv"},
                    {"Add two columns", "lsxpu list gpu --columns +temperature,memory_free"},
                    {"Hand the GPUs to jq", "lsxpu list gpu --json | jq -r '.devices[].uuid'"}}},
      {.name = "props",
       .arguments = "[SEL...]",
       .run = RunProps,
       .summary = "Every property of the selected devices",
       .description = "A fact that is not known is left out. Exits 1 if nothing is selected.",
       .flags = listing,
       .formats = ReportFormats(),
       .examples = {{"All about the CPU", "lsxpu props cpu"},
                    {"TensorFlow's message for one GPU",
                     "lsxpu props gpu:0 --as properties --format textproto"}}},
      {.name = "filter",
       .arguments = "[SEL...]",
       .run = RunFilter,
       .summary = "The selected devices that this process can use",
       .description =
           "Exits 1 if there is none, and 3 if it cannot be told whether a device belongs.",
       .flags = listing + " --job-filters --cluster-filters",
       .formats = ReportFormats(),
       .examples =
           {{"Large, recent GPUs", "lsxpu filter --where 'cuda and memory >= 40GiB and cc >= 8.0'"},
            {"The same for a TensorFlow task",
             "lsxpu filter --where 'cc >= 8.0' --as job-filters --task /job:worker/task:0"}}},
      {.name = "ps",
       .arguments = "[SEL...]",
       .run = RunPs,
       .summary = "Show who uses each GPU, who holds a lock, and who waits",
       .description = "In a container a pid may be the host's, and then it has no user or command. "
                      "Exits 3 if a GPU does not tell its processes.",
       .flags = "--where --user --columns --units" + report + probing,
       .formats = ReportFormats(),
       .examples = {{"Who is on the first GPU", "lsxpu ps cuda:0"}}},
      {.name = "get",
       .arguments = "TERM",
       .run = RunGet,
       .summary = "Bare values for a shell, one a line",
       .description = "TERM is SEL.FIELD, host.FIELD, count(EXPR), or sum, min, max or same of "
                      "(SEL.FIELD). Values are exact and in the field's own unit. If any is "
                      "unknown, nothing is printed and the status is 3.",
       .flags = "--where --all --units" + sources,
       .examples = {{"CPUs for make -j, within the cgroup's quota", "lsxpu get cpu.usable_cpus"},
                    {"The number of usable GPUs", "lsxpu get 'count(gpu)'"}},
       .least_arguments = 1,
       .most_arguments = 1,
       .first = Offer::kTerms,
       .rest = Offer::kNothing},
      {.name = "check",
       .arguments = "REQ...",
       .run = RunCheck,
       .summary = "Turn requirements into an exit status",
       .description =
           "A failure says what was found and which devices came close. An unknown value satisfies "
           "nothing, not even under not.",
       .flags = "--file --all" + report + sources,
       .formats = gate_formats,
       .examples =
           {{"Gate a job",
             "lsxpu check 'count(gpu and memory >= 40GiB) >= 2' 'cuda.driver_version >= 535'"},
            {"Write a test report", "lsxpu check 'not gpu.temperature > 90' --format junit"}},
       .first = Offer::kTerms,
       .rest = Offer::kTerms},
      {.name = "doctor",
       .arguments = "[SEL...]",
       .run = RunDoctor,
       .summary = "Why a GPU cannot be used, and whether it is healthy",
       .description = "Names the first broken layer and a remedy. Only a failure is exit 1, unless "
                      "--fail-on says otherwise, and a machine without GPUs is healthy.",
       .flags = "--where --file --fail-on --since --save" + report + sources,
       .formats = gate_formats,
       .examples = {{"Examine this machine", "lsxpu doctor"},
                    {"Also judge what has grown since the last look",
                     "lsxpu doctor --since last.json --save last.json"}}},
      {.name = "test",
       .arguments = "[SEL...]",
       .run = RunTest,
       .summary = "Run work on the GPUs, and check that they compute correctly",
       .description = "Makes a context, runs kernels on every SM, tests memory, and copies to the "
                      "host and between GPUs. A GPU that is in use is tested only if you name it. "
                      "Only NVIDIA's GPUs can be tested. This command has not yet met a real card: "
                      "it has run only against a simulated driver.",
       .flags = "--where --memory --wait --fail-on" + report + probing,
       .formats = gate_formats,
       .examples = {{"As the first line of a CI job", "lsxpu test"},
                    {"Nearly all the memory of one GPU, once it is free",
                     "lsxpu test cuda:0 --memory 90% --wait 1h"}}},
      {.name = "fits",
       .arguments = "PATH...",
       .run = RunFits,
       .summary = "Whether an environment, a wheel or a program will use the GPUs",
       .description =
           "Answers for each package whether it is built for these GPUs and this driver, and "
           "whether the libraries and symbols that it needs are there. It only reads files, "
           "and runs nothing. A pass does not promise every kernel.",
       .flags = "--on --code-only --exclude --root --where --all" + report + sources,
       .formats = gate_formats,
       .examples = {{"Before a job starts", "lsxpu fits .venv"},
                    {"On which nodes it will run", "lsxpu fits .venv --from fleet.jsonl"}},
       .least_arguments = 1,
       .first = Offer::kFiles,
       .rest = Offer::kFiles},
      {.name = "topo",
       .arguments = "[SEL...]",
       .run = RunTopo,
       .summary = "Links between GPUs, NUMA nodes, nearby CPUs and RDMA cards",
       .description = "Text and dot show one entry for each card; JSON has each partition.",
       .flags = "--where" + report + sources,
       .formats = ReportFormats({Format::kDot}),
       .examples = {{"Draw the machine", "lsxpu topo --format dot | dot -Tsvg > topo.svg"}}},
      {.name = "exec",
       .arguments = "[SEL...] -- COMMAND...",
       .run = RunExec,
       .summary = "Run a command on chosen GPUs",
       .description = "Sets the visibility variables and becomes the command. It only narrows an "
                      "inherited mask. A GPU that has failed, or that another job has locked, is "
                      "taken only if you name it. "
                      "Jobs that wait are served in the order in which they came. Its own failures "
                      "are 125, 126 and 127.",
       .flags =
           "--where --count --lock --wait --rank --ctest --bind --mask --report --report-file" +
           probing,
       .examples = {{"The two freest GPUs, and the CPUs near them",
                     "lsxpu exec -n 2 --bind -- env"},
                    {"Two GPUs of my own, as soon as they are free",
                     "lsxpu exec -n 2 --where idle --wait 2h --report -- python train.py"}}},
      {.name = "export",
       .arguments = "TARGET [SEL...]",
       .run = RunExport,
       .summary = "The selected GPUs as another tool wants them",
       .description = kOfExport,
       .flags = "--where --all --count --mask --output" + sources,
       .examples = {{"Narrow this shell to one GPU", "eval \"$(lsxpu export env -n 1)\""},
                    {"The value for CMAKE_CUDA_ARCHITECTURES", "lsxpu export cuda-archs"}},
       .least_arguments = 1,
       .first = Offer::kWords,
       .first_words = ExportNames()},
      {.name = "snapshot",
       .arguments = "",
       .run = RunSnapshot,
       .summary = "Save everything, for --from and diff",
       .description = "Prints one line of JSON, so that joined snapshots are a fleet. With --from "
                      "it converts and merges.",
       .flags = "--output --redact --format --json" + sources,
       .formats = MessageFormats(),
       .examples = {{"Keep a baseline", "lsxpu snapshot --output baseline.json"}},
       .most_arguments = 0,
       .first = Offer::kNothing,
       .rest = Offer::kNothing},
      {.name = "diff",
       .arguments = "OLD [NEW]",
       .run = RunDiff,
       .summary = "What changed since a snapshot",
       .description = "NEW is this machine when left out. Devices are matched by identity, and "
                      "volatile fields are "
                      "ignored. Exits 1 if anything changed.",
       .flags = report + " --ignore --from --host --input-format" + probing,
       .formats = ReportFormats({Format::kMarkdown}),
       .examples = {{"Look for drift", "lsxpu diff baseline.json"}},
       .least_arguments = 1,
       .most_arguments = 2,
       .first = Offer::kFiles,
       .rest = Offer::kFiles},
      {.name = "outliers",
       .arguments = "",
       .run = RunOutliers,
       .summary = "Group the hosts of a fleet and name the odd ones",
       .description =
           "Prints the majority once, and then how the others differ. Exits 1 if any does.",
       .flags = "--baseline --ignore" + report + sources,
       .formats = ReportFormats({Format::kMarkdown}),
       .examples = {{"Find the odd node", "lsxpu outliers --from fleet.jsonl"}},
       .most_arguments = 0,
       .first = Offer::kNothing,
       .rest = Offer::kNothing},
      {.name = "capture",
       .arguments = "DIR",
       .run = RunCapture,
       .summary = "Copy what lsxpu reads, for --sysroot and bug reports",
       .description =
           "The copy holds no host name, user name, serial, UUID or network address. DIR must be "
           "new or empty. What the drivers' libraries answer is in its redacted snapshot.json.",
       .flags = probing,
       .examples = {{"For a bug report", "lsxpu capture \"$(mktemp -d)\""}},
       .least_arguments = 1,
       .most_arguments = 1,
       .first = Offer::kFolders,
       .rest = Offer::kNothing},
      {.name = "autotune show",
       .arguments = "FILE",
       .run = RunAutotuneShow,
       .summary = "The winners in XLA's or TensorFlow's autotuning data",
       .description = "Reads an AutotuningLog, an AutotuningLogs dump or an AutotuneResults cache.",
       .flags = "--message --input-format" + report,
       .formats = ReportFormats(),
       .examples = {{"Read a cache", "lsxpu autotune show cache.txtpb"}},
       .least_arguments = 1,
       .most_arguments = 1,
       .first = Offer::kFiles,
       .rest = Offer::kNothing},
      {.name = "autotune verify",
       .arguments = "FILE [SEL...]",
       .run = RunAutotuneVerify,
       .summary = "Whether autotuning data fits these GPUs and libraries",
       .description = "Exits 0 if every selected GPU is covered, 1 if not or if there is no GPU, "
                      "and 3 if the file "
                      "does not identify a device.",
       .flags = "--message --where --all" + report + sources,
       .formats = verdict_formats,
       .examples = {{"Catch a stale cache in CI", "lsxpu autotune verify cache.txtpb"}},
       .least_arguments = 1,
       .first = Offer::kFiles},
      {.name = "fields",
       .arguments = "",
       .run = RunFields,
       .summary = "Every field, with its type, unit and meaning",
       .description = "These names serve in --columns, in expressions and in JSON.",
       .flags = report,
       .formats = ReportFormats(),
       .examples = {{"Look a field up", "lsxpu fields | grep memory"}},
       .most_arguments = 0,
       .first = Offer::kNothing,
       .rest = Offer::kNothing},
      {.name = "generate",
       .arguments = "man|bash|zsh|fish",
       .run = RunGenerate,
       .summary = "Print the manual page or a shell's completions",
       .description = "For a binary that was copied and not installed.",
       .examples = {{"Complete in this bash", "source <(lsxpu generate bash)"}},
       .least_arguments = 1,
       .most_arguments = 1,
       .first = Offer::kWords,
       .rest = Offer::kNothing,
       .first_words = GenerateTargets()},
  };
}

}  // namespace

std::vector<const Flag*> Command::OwnFlags() const {
  const auto names = Words(flags);
  std::vector<const Flag*> own;
  for (const Flag& flag : Flags()) {
    if (flag.name == "--help" || std::ranges::find(names, flag.name) != names.end())
      own.push_back(&flag);
  }
  return own;
}

std::vector<std::string> Command::WordsFor(const Flag& flag) const {
  return flag.offer == Offer::kFormats ? FormatNames(formats) : flag.words;
}

const std::vector<Command>& Commands() {
  static const std::vector<Command> kCommands = MakeCommands();
  return kCommands;
}

std::vector<std::string> CommandWords() {
  std::vector<std::string> words;
  for (const Command& command : Commands()) words.emplace_back(Words(command.name).front());
  words.erase(std::ranges::unique(words).begin(), words.end());
  return words;
}

}  // namespace lsxpu
