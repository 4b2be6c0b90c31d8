#include "flags.h"

#include <fmt/format.h>

#include "device_writer.h"
#include "io/autotune_file.h"

namespace lsxpu {

std::string Flag::Usage() const {
  return fmt::format("{}{}{}{}{}", short_name, short_name.empty() ? "" : ", ", name,
                     value.empty() ? "" : " ", value);
}

const std::vector<Flag>& Flags() {
  static const std::vector<Flag> kFlags = {
      {"--where", "EXPR", &Options::where, "Keep only the devices for which EXPR holds",
       Offer::kConditions},
      {"--on", "SEL", &Options::on, "The GPUs to judge by (default gpu); repeatable",
       Offer::kSelectors},
      {"--code-only", "", &Options::code_only,
       "Judge only the GPU code of each file, and not whether it loads"},
      {"--exclude", "NAME", &Options::exclude,
       "Leave out a package, or the files that match a pattern; repeatable"},
      {"--root", "DIR", &Options::root,
       "Take paths, links and system libraries inside this unpacked image", Offer::kFolders},
      {"--all", "", &Options::all, "Count devices that are not usable too"},
      {"--count",
       "N",
       &Options::count,
       "Choose N GPUs, by free memory and then by their links; with --every, stop after N rounds",
       Offer::kNothing,
       {},
       "-n"},
      {"--lock", "", &Options::lock,
       "Take only GPUs that no other --lock holds, until the command ends"},
      {"--wait", "TIME", &Options::wait,
       "Wait this long in the queue for GPUs, and lock them: 2h, forever"},
      {"--ctest", "", &Options::ctest, "Take the GPUs that CTest gave this test"},
      {"--rank", "", &Options::rank,
       "Take the n-th GPU for the n-th rank of mpirun or srun on this node"},
      {"--mask",
       "STYLE",
       &Options::mask,
       "Name NVIDIA's GPUs by number (the default) or by uuid",
       Offer::kWords,
       {"number", "uuid"}},
      {"--report", "", &Options::report, "When the command ends, tell on stderr what its GPUs did"},
      {"--report-file", "FILE", &Options::report_file, "Write that report to FILE instead, as JSON",
       Offer::kFiles},
      {"--memory", "SIZE", &Options::memory,
       "How much of the free memory to test, as 8GiB or 90% (default 1GiB)"},
      {"--every", "TIME", &Options::every,
       "Read again and again, with this time between rounds: 1s, 200ms"},
      {"--units",
       "UNIT",
       &Options::units,
       "Give sizes as whole numbers of this unit, in get and CSV",
       Offer::kWords,
       {"KiB", "MiB", "GiB", "MB", "GB"}},
      {"--user", "NAME", &Options::user, "Show only this user's processes and jobs"},
      {"--bind", "", &Options::bind, "Pin the command to the allowed CPUs near its GPUs"},
      {"--file", "FILE", &Options::files,
       "Read requirements from FILE, one a line, with # comments", Offer::kFiles},
      {"--fail-on",
       "LEVEL",
       &Options::fail_on,
       "The mildest finding that is exit 1 (default failure)",
       Offer::kWords,
       {"warning", "failure"}},
      {"--since", "FILE", &Options::since, "Also judge what has grown since this snapshot",
       Offer::kFiles},
      {"--save", "FILE", &Options::save, "Write this look's snapshot, with the failures to keep",
       Offer::kFiles},
      {"--baseline", "FILE", &Options::baseline,
       "Compare with the host in FILE, and not with the majority", Offer::kFiles},
      {"--ignore", "A,B", &Options::ignore, "Do not compare these fields", Offer::kColumns},
      {"--job-filters", "FILE", &Options::job_filters,
       "Show what --task sees under a tensorflow.JobDeviceFilters", Offer::kFiles},
      {"--cluster-filters", "FILE", &Options::cluster_filters,
       "Show what --task sees under a tensorflow.ClusterDeviceFilters", Offer::kFiles},
      {"--message", "NAME", &Options::message, "Name the file's message, where its fields do not",
       Offer::kWords, AutotuneMessageNames()},
      {"--output",
       "FILE",
       &Options::output,
       "Replace FILE atomically; a snapshot's extension gives its format",
       Offer::kFiles,
       {},
       "-o"},
      {"--redact", "", &Options::redact, "Swap host names, UUIDs and serials for stand-ins"},
      {"--format", "FORMAT", &Options::format_name, "Print in this format", Offer::kFormats},
      {"--json", "", &Options::json, "Short for --format json"},
      {"--columns", "A,B", &Options::columns, "Show these fields; +C adds one to the usual ones",
       Offer::kColumns},
      {"--sort", "FIELD", &Options::sort,
       "Sort by FIELD, or by -FIELD from the top; unknown comes last", Offer::kColumns},
      {"--no-header", "", &Options::no_header, "Leave out the heading of a table or CSV"},
      {"--as", "MESSAGE", &Options::as, "Print an upstream message in place of our record",
       Offer::kWords, UpstreamMessageNames()},
      {"--from", "PATH", &Options::from, "Read snapshots from a file, a folder or -; repeatable",
       Offer::kFiles},
      {"--host", "LIST", &Options::hosts,
       "Only these hosts of --from, as n[01-64]; a missing one is exit 3"},
      {"--from-attributes", "FILE", &Options::from_attributes,
       "Read devices from a tensorflow.eager.UpdateContextResponse", Offer::kFiles},
      {"--input-format", "FORMAT", &Options::input_format,
       "The format of the input, where no extension tells it", Offer::kWords,
       FormatNames(MessageFormats())},
      {"--sysroot", "DIR", &Options::sysroot,
       "Read proc/ and sys/ under DIR, and not this machine's", Offer::kFolders},
      {"--driver-dir", "DIR", &Options::driver_dir,
       "Load NVIDIA's and Level Zero's libraries from DIR alone", Offer::kFolders},
      {"--timeout", "TIME", &Options::timeout,
       "The deadline for all probes together (default 30s)"},
      {"--task", "NAME", &Options::task, "The TensorFlow task to act as (default: from TF_CONFIG)"},
      {"--debug", "", &Options::debug,
       "Tell of each probe's time, library and failed readings on stderr"},
      {"--help", "", &Options::help, "Show help and examples", Offer::kNothing, {}, "-h"},
      {"--version", "", &Options::version, "Show the version and commit"},
  };
  return kFlags;
}

const Flag* FindFlag(std::string_view name) {
  for (const Flag& flag : Flags()) {
    if (flag.name == name || (!name.empty() && flag.short_name == name)) return &flag;
  }
  return nullptr;
}

}  // namespace lsxpu
