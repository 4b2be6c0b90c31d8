#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/inventory.h"
#include "query/expression.h"
#include "query/task_view.h"

namespace lsxpu {

// What a selection makes of one host.
struct Selected {
  struct Remark {
    const v1::Device* device;
    std::string text;
  };

  // Whether nothing is left open: no doubt, and no failed probe.
  bool certain() const { return doubts.empty() && !probe_failed; }

  Devices devices;
  // Devices that may or may not belong, and why.
  std::vector<Remark> doubts;
  // Devices that would belong if they were usable.
  Devices unusable;
  // Selectors that name one device, which is not there or, where that is asked for, not usable.
  std::vector<std::string> unmatched;
  bool probe_failed = false;
};

// Selectors, which form a union, narrowed by conditions.
class Selection {
 public:
  // Throws Error. No selector means all.
  Selection(const std::vector<std::string>& selectors, const std::vector<std::string>& conditions,
            bool only_usable);

  void Narrow(const std::string& condition);
  void Narrow(TaskView view) { view_ = std::move(view); }

  // The kinds that must be probed.
  Kinds kinds() const { return kinds_; }
  std::vector<std::string> Warnings() const;

  Selected Apply(const v1::Host& host) const;

 private:
  std::string DescribeDoubt(const v1::Device& device) const;

  std::vector<Selector> selectors_;
  std::vector<Expression> conditions_;
  std::optional<TaskView> view_;
  bool only_usable_;
  Kinds kinds_;
};

}  // namespace lsxpu
