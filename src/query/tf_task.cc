#include "query/tf_task.h"

#include <nlohmann/json.hpp>

#include "model/error.h"
#include "model/inventory.h"
#include "model/printable.h"
#include "model/strings.h"

namespace lsxpu {
namespace {

TfName ParseTaskName(const std::string& text) {
  const TfName name = TfName::ParseFilter(text);
  if (!name.job || name.type || name.id || name.Futility() || Contains(text, "*")) {
    throw Error(Quoted(text) + " is not the name of one task", "write it like /job:worker/task:1");
  }
  return name.CompletedBy({.replica = 0, .task = 0});
}

std::optional<std::string> TaskOfConfig(const std::string& text) {
  constexpr const char* kHint = "mend or unset it, or name the task with --task";
  const auto config = nlohmann::json::parse(text, nullptr, false);
  if (!config.is_object()) throw Error("it is not a JSON object", kHint);
  if (!config.contains("task") || config["task"].empty()) return std::nullopt;
  const nlohmann::json& task = config["task"];
  if (!task.is_object() || !task.contains("type") || !task["type"].is_string()) {
    throw Error(R"(its "task" has no "type")", kHint);
  }
  std::string index = "0";
  if (task.contains("index")) {
    const nlohmann::json& given = task["index"];
    if (given.is_structured()) throw Error(R"(its "index" is no number)", kHint);
    index = given.is_string() ? given.get<std::string>() : given.dump();
  }
  return "/job:" + task["type"].get<std::string>() + "/task:" + index;
}

}  // namespace

TfName ResolveTask(const std::optional<std::string>& flag,
                   const std::optional<std::string>& tf_config) {
  try {
    const auto named =
        flag || Trim(tf_config.value_or("")).empty() ? flag : TaskOfConfig(*tf_config);
    return ParseTaskName(named.value_or("/job:localhost"));
  } catch (const Error& error) {
    throw error.In(flag ? "--task" : "TF_CONFIG");
  }
}

void AssignTfNames(const TfName& task, v1::Host& host) {
  int32_t cuda_gpus = 0;
  bool cuda_counted = true;
  for (const v1::Device& device : host.devices()) {
    if (device.type() != v1::DEVICE_TYPE_CUDA) continue;
    if (device.has_ordinal()) ++cuda_gpus;
    if (!device.has_ordinal() && device.state() == v1::STATE_UNKNOWN) cuda_counted = false;
  }
  for (v1::Device& device : *host.mutable_devices()) {
    const bool rocm = device.type() == v1::DEVICE_TYPE_ROCM;
    if (!device.has_ordinal() || (rocm && !cuda_counted)) continue;
    const TfName name = {.type = device.type() == v1::DEVICE_TYPE_CPU ? "CPU" : "GPU",
                         .id = static_cast<int32_t>(device.ordinal()) + (rocm ? cuda_gpus : 0)};
    device.set_tf_name(name.CompletedBy(task).ToString());
  }
}

std::optional<TfName> FullTfName(const v1::Device& device) {
  if (!device.has_tf_name()) return std::nullopt;
  // A device that was read from TensorFlow keeps its name, perhaps a short one, in tf_name, and
  // goes by the completed form.
  return TfName::Parse(device.name().starts_with('/') ? device.name() : device.tf_name());
}

TfName RequireTfName(const v1::Device& device) {
  if (auto name = FullTfName(device)) return *name;
  throw Error(device.name() + " has no TensorFlow name: it is " + DescribeState(device),
              "select only devices that a runtime numbers");
}

}  // namespace lsxpu
