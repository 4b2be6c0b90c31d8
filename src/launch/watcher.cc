#include "launch/watcher.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>

#include "analysis/health/finding.h"
#include "model/units.h"
#include "probe/base/reporter.h"

namespace lsxpu {
namespace {

double SecondsSince(ChildProcess::Clock::time_point start) {
  return std::chrono::duration<double>(ChildProcess::Clock::now() - start).count();
}

bool IsReadable(int socket, double seconds) {
  pollfd source = {.fd = socket, .events = POLLIN};
  return poll(&source, 1, static_cast<int>(std::max(seconds, 0.0) * 1e3)) > 0;
}

// Its parent shuts the socket when the job has ended. It then sends the tally so far, and the
// whole.
void Watch(const ProbeOptions& options, UsageTally tally, ChildProcess::Clock::time_point began,
           int socket) {
  constexpr double kBetweenSamples = 0.9;
  // Ctrl-C and Ctrl-Z are for the job.
  setpgid(0, 0);
  Sampler sampler(options);
  const Needs sampled = {GpuKinds(),
                         TopicsOf(UsageTally::SampledFields()) | Topics{v1::TOPIC_EVENTS}};
  double started = 0;
  do {
    started = SecondsSince(began);
    const v1::Host& host = sampler.Read(sampled, UsageTally::SampledFields());
    tally.AddSample(host, SecondsSince(began));
  } while (!IsReadable(socket, started + kBetweenSamples - SecondsSince(began)));
  const double seconds = SecondsSince(began);
  WriteAll(socket, Framed(tally.SoFar()));
  const v1::Host& end = sampler.Read(UsageTally::WholeNeeds() | sampled);
  tally.AddSample(end, seconds);
  WriteAll(socket, Framed(tally.Finish(end, seconds)));
}

}  // namespace

Watcher::Watcher(const ProbeOptions& options, const v1::Host& start, const Devices& gpus)
    : tally_(start, gpus), process_([&](int socket) { Watch(options, tally_, began_, socket); }) {}

v1::UsageReport Watcher::Finish(std::chrono::duration<double> patience) {
  const double seconds = SecondsSince(began_);
  shutdown(process_.pipe(), SHUT_WR);
  v1::UsageReport report = tally_.SoFar();
  int received = 0;
  for (v1::UsageReport next;
       received < 2 &&
       IsReadable(process_.pipe(), seconds + patience.count() - SecondsSince(began_)) &&
       ReadFramed(process_.pipe(), next);
       ++received)
    report = next;
  // In a container there may be nobody to reap an orphan.
  if (received == 2) process_.Reap(ChildProcess::Clock::now() + std::chrono::milliseconds(500));
  if (received < 2)
    *report.add_findings() =
        MakeFinding("probe_failed", v1::SEVERITY_UNKNOWN,
                    "the driver gave no answer at the job's end", "Run lsxpu doctor.");
  for (v1::DeviceUsage& usage : *report.mutable_devices())
    usage.set_seconds(RoundToThousandth(seconds));
  return report;
}

}  // namespace lsxpu
