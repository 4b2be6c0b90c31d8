#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/inventory.h"
#include "query/expression.h"
#include "query/named.h"
#include "query/task_view.h"

namespace lsxpu {

// What a selection makes of one host.
struct Selected {
  struct Remark {
    const v1::Device* device;
    std::string text;
  };

  // Whether a device had to be usable.
  bool only_usable = false;
  Devices devices;
  // Devices that may or may not belong, and why.
  std::vector<Remark> doubts;
  // Devices that would belong if they were usable.
  Devices unusable;
  // Devices that a selector names on their own, and those of them that a condition rules out.
  Devices named;
  Devices ruled_out;
  // Selectors that name one device, which surely is not there, or not usable where that is asked.
  std::vector<std::string> unmatched;
  // A probe that the selection needs and that failed, and one that may have missed devices.
  const v1::ProbeReport* failed_probe = nullptr;
  const v1::ProbeReport* blind_spot = nullptr;
};

// An integrated GPU beside a discrete one counts only where it is named. Returns those that it
// has taken out.
Devices LeaveOutIntegrated(const Named& named, Selected& selected);

// Throws Error, which names the flag.
std::vector<Expression> ParseWhere(const std::vector<std::string>& conditions);

// Selectors, which form a union, narrowed by conditions.
class Selection {
 public:
  // What is taken without being named. Each is wider than the one before.
  enum class Reach { kUsable, kEveryDevice, kPortsToo };
  static Reach UsableUnless(bool all) { return all ? Reach::kEveryDevice : Reach::kUsable; }

  // Throws Error. No selector means all.
  Selection(const std::vector<std::string>& selectors, const std::vector<std::string>& conditions,
            Reach reach);

  // With what the command itself asks of a device, which names none.
  void Narrow(const std::string& condition);
  void Narrow(TaskView view);
  // Whatever --all and the conditions say.
  void RequireUsable() { only_usable_ = true; }

  Needs needs() const {
    return {
        needs_.kinds & (reach_ == Reach::kPortsToo || named_.HasPorts() ? kAllKinds : kDeviceKinds),
        needs_.topics};
  }
  const Named& named() const { return named_; }
  std::vector<std::string> Warnings() const;

  Selected Apply(const v1::Host& host) const;

 private:
  void Narrow(Expression condition);

  std::vector<Selector> selectors_;
  std::vector<Expression> conditions_;
  std::optional<TaskView> view_;
  Named named_;
  Reach reach_;
  bool only_usable_;
  Needs needs_;
};

}  // namespace lsxpu
