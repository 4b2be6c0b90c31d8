#pragma once

#include <mutex>
#include <string>

#include "lsxpu/internal/probe.pb.h"

namespace lsxpu {

using internal::Findings;
using internal::Sighting;
using Sightings = google::protobuf::RepeatedPtrField<Sighting>;

// A probe's way to its parent. What has been sent outlives a later hang or crash.
class Reporter {
 public:
  // Precedes each part in the pipe.
  using PartSize = uint32_t;

  explicit Reporter(int pipe) : pipe_(pipe) {}

  // Gathers what the next Publish sends. For the probe's first thread only.
  Findings& findings() { return findings_; }
  void Publish();

  void Send(const Findings& part);
  void Send(const Sighting& sighting);

  // Records how the probe ends. The first such call counts, and the probe may go on after it.
  void Conclude(v1::Outcome outcome, const std::string& message);

 private:
  int pipe_;
  Findings findings_;
  std::mutex sending_;
  std::once_flag concluded_;
};

}  // namespace lsxpu
