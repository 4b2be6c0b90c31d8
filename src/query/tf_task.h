// The TensorFlow task that lsxpu acts as, and the names that it gives to devices.
#pragma once

#include <optional>
#include <string>

#include "lsxpu/v1/inventory.pb.h"
#include "model/needs.h"
#include "query/tf_name.h"

namespace lsxpu {

// From --task, else from TF_CONFIG, else /job:localhost/replica:0/task:0. Throws Error.
TfName ResolveTask(const std::optional<std::string>& flag,
                   const std::optional<std::string>& tf_config);

// The default task stands for the client program, which is no server of the cluster.
inline bool IsClientTask(const TfName& task) { return task.job == "localhost"; }

// Adds the vendors whose GPUs TensorFlow numbers first, if its numbers are needed.
Needs WithNumbering(Needs needs);

// Sets tf_name on the devices that a runtime enumerates. Each vendor's GPUs follow those of the
// vendors before it, and stay unnamed unless those were `probed` and counted.
void AssignTfNames(const TfName& task, Kinds probed, v1::Host& host);

// With all five parts, if the device has a TensorFlow name.
std::optional<TfName> FullTfName(const v1::Device& device);

// Throws Error if it has none.
TfName RequireTfName(const v1::Device& device);

}  // namespace lsxpu
