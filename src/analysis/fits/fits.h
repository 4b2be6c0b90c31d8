#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "analysis/fits/rule.h"
#include "lsxpu/v1/reports.pb.h"
#include "model/gpu_code.h"
#include "query/selection.h"

namespace lsxpu {

// Whether files will run on the selected GPUs.
class Fits {
 public:
  static constexpr Topics kTopics = {v1::TOPIC_COMPUTE, v1::TOPIC_SOFTWARE};

  explicit Fits(std::vector<CodeSet> sets) : sets_(std::move(sets)) {}

  // A row for each file and each group of like GPUs.
  std::vector<v1::Fit> OnHost(const v1::Host& host, const Selected& selected);

  // Files of a folder that were not judged for some GPU.
  const std::set<std::string>& passed_over() const { return passed_over_; }

 private:
  const std::vector<v1::Fit>& OnTarget(const CodeTarget& gpu);

  std::vector<CodeSet> sets_;
  std::set<std::string> passed_over_;
  // A fleet has few kinds of GPU.
  std::map<CodeTarget, std::vector<v1::Fit>> known_;
};

}  // namespace lsxpu
