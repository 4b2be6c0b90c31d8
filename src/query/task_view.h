// What one task of a TensorFlow cluster sees under device filters, by the eager runtime's rules.
#pragma once

#include <string>
#include <vector>

#include "lsxpu/v1/device.pb.h"
#include "model/truth.h"
#include "query/tf_name.h"

namespace tensorflow {
class ClusterDeviceFilters;
class JobDeviceFilters;
}  // namespace tensorflow

namespace lsxpu {

class TaskView {
 public:
  // Both throw Error for an invalid filter anywhere in the message, since TensorFlow then refuses
  // to set up the whole cluster.
  static TaskView OfJob(const tensorflow::JobDeviceFilters& job, const TfName& task);
  static TaskView OfCluster(const tensorflow::ClusterDeviceFilters& cluster, const TfName& task);

  Truth Sees(const v1::Device& device) const;
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  void Read(const tensorflow::JobDeviceFilters& job);

  TfName task_;
  bool has_entry_ = false;
  // None means everything.
  std::vector<TfName> filters_;
  std::vector<std::string> warnings_;
};

}  // namespace lsxpu
