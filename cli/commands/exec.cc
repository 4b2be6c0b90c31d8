#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "analysis/gpu_choice.h"
#include "commands/commands.h"
#include "convert/visibility.h"
#include "launch/ctest.h"
#include "launch/program.h"
#include "launch/reservation.h"
#include "model/fields.h"
#include "model/printable.h"
#include "model/reading.h"
#include "model/strings.h"
#include "model/units.h"
#include "source.h"

namespace lsxpu {
namespace {

using Clock = std::chrono::steady_clock;

// Looking at the locks costs next to nothing, while a probe wakes every card.
constexpr auto kBetweenLooks = std::chrono::milliseconds(250);
constexpr auto kBetweenProbes = std::chrono::seconds(5);

Clock::duration LengthOfWait(const Options& options) {
  if (!options.wait) return {};
  if (options.wait == "forever") return std::chrono::years(100);
  const auto wait = ParseDuration(*options.wait, std::chrono::days(365));
  if (!wait)
    throw Error("--wait: " + Quoted(*options.wait) + " is no duration",
                "write it like 30s, 10m, 2h or forever");
  return *wait;
}

bool MayChangeWhileWaiting(const Field& field) {
  return field.stability == v1::FieldInfo::VOLATILE && field.topic != v1::TOPIC_IDENTITY &&
         field.topic != v1::TOPIC_NUMBERING;
}

class Launcher {
 public:
  Launcher(const Options& options, Console& console)
      : options_(options),
        console_(console),
        source_(options, console),
        locks_(options.lock || options.wait),
        of_ctest_(options.ctest ? GpusFromCtest() : std::set<uint32_t>()),
        choice_(options.arguments, options.where,
                {.condition = Condition(),
                 .count = options.count,
                 .hands_out = true,
                 .unlocked = locks_}) {
    if (options.ctest && options.count) throw Error("--ctest and -n exclude each other");
  }

  // Waits, if asked to, until this process is set up to become the command.
  void Prepare() {
    const Clock::duration wait = LengthOfWait(options_);
    Probe();
    const Judgement found = Attempt();
    if (found.truth == Truth::kTrue) return;
    if (!options_.wait || IsHopeless()) throw Refusal(found.reason);
    console_.Note(
        fmt::format("waiting ({}) for {} that no lock holds{}{}; so far: {}", *options_.wait,
                    options_.count ? *options_.count + " of the GPUs" : "the selected GPUs",
                    options_.where.empty() ? "" : ", where ", fmt::join(options_.where, " and "),
                    found.reason));
    // Counted from here, since a driver can take seconds to start.
    WaitUntil(Clock::now() + wait);
  }

 private:
  void WaitUntil(Clock::time_point end) {
    while (true) {
      std::this_thread::sleep_for(kBetweenLooks);
      const bool over = Clock::now() >= end;
      // No wait ends on an old reading, unless the driver hangs.
      if (Clock::now() >= next_probe_ || (over && !DriverHung())) Probe();
      const Judgement found = Attempt();
      if (found.truth == Truth::kTrue) return;
      if (over) throw Refusal("the wait is over: " + found.reason);
    }
  }

  Error Refusal(const std::string& reason) const {
    return Error(reason,
                 locks_ && std::ranges::any_of(host_.devices(), IsLockedByThisJob)
                     ? "the job that this runs in holds locks itself; to share its GPUs, set "
                       "LSXPU_LOCK_DIR to another folder"
                     : "`lsxpu` shows who uses what, and `lsxpu doctor` why a GPU is not usable");
  }

  std::string Condition() const {
    return of_ctest_.empty()
               ? "gpu"
               : fmt::format("(cuda or rocm) and ordinal in ({})", fmt::join(of_ctest_, ", "));
  }

  void Probe() {
    // The other vendors' GPUs must be known too, to be hidden.
    source_.ForEachHost(choice_.needs() | Needs{kCardKinds, field::kLocalCpus.topics},
                        [&](const v1::Host& host) { host_ = host; });
    source_.KeepQuiet();
    // Each probe of a wedged driver may leave a process that cannot be killed.
    pause_ = DriverHung() ? 2 * pause_ : kBetweenProbes;
    next_probe_ = Clock::now() + pause_;
  }

  bool DriverHung() const {
    return std::ranges::count(host_.probes(), v1::OUTCOME_TIMED_OUT, &v1::ProbeReport::outcome) > 0;
  }

  // No wait brings a GPU that the machine lacks, or ends a lock of the job that this runs in.
  bool IsHopeless() const {
    v1::Host later = host_;
    for (v1::Device& device : *later.mutable_devices()) {
      const bool ours = device.locked() && IsLockedByThisJob(device);
      for (const Field* field : field::All()) {
        if (MayChangeWhileWaiting(*field)) ClearReading(*field, device);
      }
      if (ours) device.set_locked(true);
    }
    return choice_.Choose(later).found.truth == Truth::kFalse;
  }

  Judgement Attempt() {
    // This process has no deadline, so it touches no folder in which a probe got stuck.
    for (const v1::ProbeReport& probe : host_.probes()) {
      if (locks_ && probe.probe() == kLocksProbe && IsFailure(probe.outcome()))
        return {Truth::kUnknown, "the lock folder cannot be read: " + probe.message()};
    }
    std::optional<Reservation> reservation;
    if (locks_ && std::ranges::any_of(host_.devices(), IsGpu)) reservation.emplace().Refresh(host_);
    const GpuChoice::Result chosen = choice_.Choose(host_);
    if (chosen.found.truth != Truth::kTrue) return chosen.found;
    if (chosen.gpus.size() < of_ctest_.size() && !options_.where.empty())
      return {Truth::kFalse, "a GPU that CTest gave does not fit --where"};
    if (options_.ctest && chosen.gpus.size() != of_ctest_.size()) {
      throw Error(fmt::format("--ctest: CTest gave {}, and {} have those ordinals",
                              Counted(of_ctest_.size(), "GPU"), chosen.gpus.size()),
                  "select the vendor that the resource file was written for");
    }
    const Variables variables = VisibilityFor(host_, chosen.gpus);
    if (reservation && !reservation->Take(chosen.gpus))
      return {Truth::kFalse, "a GPU was locked meanwhile"};
    reservation.reset();
    for (const std::string& warning : chosen.warnings) console_.Warn(warning);
    for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
    if (const auto why_not = options_.bind ? BindNear(chosen.gpus) : std::nullopt)
      console_.Warn("--bind: " + *why_not + ", so the affinity stays");
    return {};
  }

  const Options& options_;
  Console& console_;
  Source source_;
  bool locks_;
  std::set<uint32_t> of_ctest_;
  GpuChoice choice_;
  v1::Host host_;
  Clock::duration pause_ = kBetweenProbes;
  Clock::time_point next_probe_;
};

}  // namespace

Truth RunExec(const Options& options, Console& console) {
  if (options.program.empty())
    throw Error("no command is given", "put it after --, as in lsxpu exec -n 1 -- python train.py");
  Launcher(options, console).Prepare();
  ReplaceProcess(options.program);
}

}  // namespace lsxpu
