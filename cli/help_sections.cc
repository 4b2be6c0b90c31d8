#include "help_sections.h"

#include "model/strings.h"
#include "query/selector.h"

namespace lsxpu {

HelpSection SelectorsSection() {
  static const std::string kKinds =
      "A kind: " + Join(KindWords(), ", ") + ". Accelerators and ports count only where named";
  return {"Selectors",
          "Several SEL are a union, and none means all. --where narrows the result.",
          {{"gpu cuda rdma ...", kKinds},
           {"cuda:0 rocm:1 gpu:0", "By the runtime's number in this process"},
           {"GPU-8932f937", "A UUID, or the start of one"},
           {"0000:3b:00.0", "A PCI address; add /1 for one partition"},
           {"mlx5_0:1", "An RDMA port"},
           {"nvml:2", "By nvidia-smi's index"},
           {"/job:ps/device:GPU:*", "A TensorFlow device filter"}}};
}

HelpSection ExpressionsSection() {
  return {"Expressions",
          "An expression is about one device, and is checked before any probe runs. A field that "
          "the device's kind "
          "never has makes a comparison false. One that could not be read makes it unknown, and "
          "logic is "
          "three-valued. The limits are 64 KiB and a nesting of 64.",
          {{"== != < <= > >=",
            "Compare numbers, versions and text. Versions compare by component, and only as far as "
            "the literal goes: driver_version == 550 holds for 550.90.07."},
           {"in (A, B)", "Equals one of them: arch in (sm_80, sm_90). Also not in."},
           {"~", "The text contains this, in any case: model ~ h100."},
           {"has", "The list has this member: flags has avx2."},
           {"and or not ( )", "Also written && || !. A selector or a boolean field stands alone."},
           {"40GiB 1.5GHz 900GB/s",
            "Sizes, clocks and rates need a unit. GB is 10^9 bytes and GiB is 2^30."}}};
}

HelpSection RequirementsSection() {
  return {"Requirements",
          "A requirement is about a host. Only usable devices count, unless --all is given or the "
          "state is named. A "
          "count or sum with unknown parts is a range, which decides only if all of it does.",
          {{"count(EXPR) >= 2", "How many devices satisfy EXPR."},
           {"sum(gpu.memory) >= 160GB", "The total. False where there is no such device."},
           {"max(gpu.temperature) < 85", "The greatest; min is the least."},
           {"same(gpu.model)", "All have one value. False where there is no such device."},
           {"cuda.driver_version >= 535",
            "There is such a device, and each satisfies the comparison. not reaches each "
            "device: not gpu.temperature > 90 needs a GPU, and none above 90."},
           {"host.kernel >= 5.15", "A field of the host."}}};
}

HelpSection FormatsSection() {
  return {
      "Formats",
      "Input is read by its extension: .json and .jsonl; .txtpb, .textproto, .pbtxt, .prototxt "
      "and .txt; .pb and "
      ".binpb. Standard input is JSON.",
      {{"text", "For people, and free to change."},
       {"json", "For jq: quantities are numbers, and an unknown fact is absent."},
       {"jsonl csv", "One row a line."},
       {"protojson textproto binary", "Protobuf's own encodings of one message."},
       {"delimited", "One length-prefixed message for each row."},
       {"junit markdown", "For the test reports and job summaries of CI systems."},
       {"oneline", "One short line for each host that does not pass, cause first: a drain reason."},
       {"dot", "A Graphviz picture of the topology."}}};
}

HelpSection EnvironmentSection() {
  return {"Environment",
          "",
          {{"CUDA_VISIBLE_DEVICES, CUDA_DEVICE_ORDER",
            "Hide and order NVIDIA GPUs. The driver itself applies them."},
           {"ROCR_VISIBLE_DEVICES, HIP_VISIBLE_DEVICES",
            "Hide and order AMD GPUs. The second, or CUDA_VISIBLE_DEVICES where "
            "it is unset, indexes what the first leaves."},
           {"HSA_OVERRIDE_GFX_VERSION", "Is reported, and changes no field."},
           {"CUDA_HOME, CUDA_PATH, CONDA_PREFIX, LD_LIBRARY_PATH, ROCM_PATH",
            "Where library versions are looked for."},
           {"ZE_AFFINITY_MASK, ONEAPI_DEVICE_SELECTOR", "Hide Intel GPUs."},
           {"LSXPU_LOCK_DIR", "The folder of exec's locks (default /tmp/lsxpu-locks)."},
           {"LSXPU_HELD_LOCKS", "Set by exec --lock, so that no exec within waits for them."},
           {"TF_CONFIG", "Names the TensorFlow task, unless --task does."},
           {"NO_COLOR, COLUMNS", "Turn colour off, and set the width of text on a terminal."}}};
}

HelpSection ExitStatusSection() {
  return {"Exit status",
          "",
          {{"0", "Yes, or done"},
           {"1", "No: nothing selected, a requirement unmet, a failure, a difference"},
           {"2", "Bad usage, bad input, or output that could not be written"},
           {"3", "Could not tell: a probe failed, or a value is unknown"},
           {"125-127", "exec itself failed, could not run the command, did not find it"}}};
}

}  // namespace lsxpu
