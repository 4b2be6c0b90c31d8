#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>

#include "console.h"
#include "lsxpu/v1/inventory.pb.h"
#include "model/vendors.h"
#include "options.h"
#include "query/tf_name.h"

namespace lsxpu {

// Where a command's hosts come from: this machine, a sysroot, snapshots, or TensorFlow.
class Source {
 public:
  // Throws Error for flags that are wrong or that contradict each other.
  Source(const Options& options, Console& console);

  // `visit` gets at least one host, each valid only during its call. On a live machine only the
  // probes for `needs` run.
  void ForEachHost(Needs needs, const std::function<void(v1::Host&)>& visit);

  // Whether there is more than one host. Known from the first visit on.
  bool fleet() const { return fleet_; }
  // "n0412: " in a fleet, else nothing.
  std::string Prefix(const v1::Host& host) const { return fleet_ ? host.name() + ": " : ""; }
  const TfName& task() const { return task_; }
  const google::protobuf::RepeatedPtrField<v1::Problem>& problems() const { return problems_; }

  // For a command whose own output tells of problems and suspect settings.
  void KeepQuiet() { quiet_ = true; }

  // For a command that only converts snapshots: they get no derived field.
  void KeepAsSaved() { as_saved_ = !options_.from.empty(); }

  // For a command that needs most derived fields only of the hosts that it prints.
  void DeriveOnly(Needs needs) { derived_ = needs; }

 private:
  v1::Host Probe(Needs needs) const;
  v1::Host ReadAttributes(const std::string& path) const;
  void Announce(const v1::Host& host, Kinds kinds);

  const Options& options_;
  Console& console_;
  TfName task_;
  bool fleet_ = false;
  bool quiet_ = false;
  bool as_saved_ = false;
  std::optional<Needs> derived_;
  google::protobuf::RepeatedPtrField<v1::Problem> problems_;
};

// The value of --timeout.
std::chrono::milliseconds TimeoutOf(const Options& options);
// The value of --input-format.
std::optional<Format> InputFormatOf(const Options& options);

// Reads one upstream message from a file or "-", and warns of fields that are newer than ours.
void ReadMessageFile(const std::string& path, const Options& options, Console& console,
                     google::protobuf::Message& message);

}  // namespace lsxpu
