#include "probe/base/reporter.h"

#include <cstring>

#include "model/file_descriptor.h"
#include "model/printable.h"

namespace lsxpu {

void Reporter::Publish() {
  Send(findings_);
  findings_.Clear();
}

void Reporter::Send(const Findings& part) {
  std::string frame(sizeof(PartSize), '\0');
  frame += part.SerializeAsString();
  const auto size = static_cast<PartSize>(frame.size() - sizeof(PartSize));
  std::memcpy(frame.data(), &size, sizeof size);
  const std::scoped_lock lock(sending_);
  WriteAll(pipe_, frame);
}

void Reporter::Send(const Sighting& sighting) {
  Findings part;
  *part.add_sightings() = sighting;
  Send(part);
}

void Reporter::Conclude(v1::Outcome outcome, const std::string& message) {
  std::call_once(concluded_, [&] {
    Findings part;
    part.set_outcome(outcome);
    part.set_message(Printable(message));
    Send(part);
  });
}

}  // namespace lsxpu
