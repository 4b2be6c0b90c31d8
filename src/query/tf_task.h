// The TensorFlow task that lsxpu acts as, and the names that it gives to devices.
#pragma once

#include <optional>
#include <string>

#include "lsxpu/v1/inventory.pb.h"
#include "query/tf_name.h"

namespace lsxpu {

// From --task, else from TF_CONFIG, else /job:localhost/replica:0/task:0. Throws Error.
TfName ResolveTask(const std::optional<std::string>& flag,
                   const std::optional<std::string>& tf_config);

// The default task stands for the client program, which is no server of the cluster.
inline bool IsClientTask(const TfName& task) { return task.job == "localhost"; }

// Sets tf_name on the devices that a runtime enumerates. On a host with both vendors, AMD's GPUs
// are numbered after NVIDIA's.
void AssignTfNames(const TfName& task, v1::Host& host);

// With all five parts, if the device has a TensorFlow name.
std::optional<TfName> FullTfName(const v1::Device& device);

// Throws Error if it has none.
TfName RequireTfName(const v1::Device& device);

}  // namespace lsxpu
