#include "model/vendors.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "model/fields.h"

namespace lsxpu {
namespace {

Vendor Nvidia() {
  return {
      .kind = v1::KIND_CUDA,
      .type = v1::DEVICE_TYPE_CUDA,
      .category = v1::CATEGORY_GPU,
      .maker = "NVIDIA",
      .pci_vendor = 0x10de,
      .card_list = "proc/driver/nvidia/gpus",
      .node_prefix = "/dev/nvidia",
      .uuid_prefixes = {"gpu-", "mig-"},
      .architecture_prefix = "sm_",
      .index_word = "nvml",
      .has_slices = true,
      .in_tensorflow = true,
      .mask = {.variable = "CUDA_VISIBLE_DEVICES", .index_order = "CUDA_DEVICE_ORDER=PCI_BUS_ID"},
      .health_remedy = "Install or mend the driver's libnvidia-ml.so.1, which reports health.",
      .reset_command = "nvidia-smi -r -i {card}",
      .remedies = {
          {v1::CAUSE_NODE_MISSING,
           "Pass the node into the container (docker: --gpus all). On the host, nvidia-modprobe "
           "-c0 -u makes it."},
          {v1::CAUSE_LIBRARY_MISSING,
           "Install the driver's user-space libraries. In a container, add compute to "
           "NVIDIA_DRIVER_CAPABILITIES."},
          {v1::CAUSE_LIBRARY_STUB,
           "Take the Toolkit's stubs folder out of LD_LIBRARY_PATH: it is for linking only."},
          {v1::CAUSE_VERSION_MISMATCH,
           "Reboot, or reload the nvidia modules, so that the upgraded driver runs."},
          {v1::CAUSE_COMPAT_LIBRARY,
           "Take that libcuda (cuda-compat, as a rule) off the library path, or upgrade the host's "
           "driver."},
          {v1::CAUSE_FABRIC_MANAGER,
           "Start nvidia-fabricmanager, in exactly the driver's version."},
          {v1::CAUSE_INIT_FAILED,
           "Reload the nvidia_uvm module, and look in dmesg for Xid errors."},

          {v1::CAUSE_NOT_READY,
           "In a confidential VM, attest the GPU and set it ready: nvidia-smi conf-compute -srs "
           "1."},
          {v1::CAUSE_MPS_FAILED,
           "Restart the MPS daemon (nvidia-cuda-mps-control), or correct CUDA_MPS_PIPE_DIRECTORY."},
          {v1::CAUSE_LIBRARY_SHADOWED,
           "Remove that file's package: under WSL, only Windows supplies the driver."},
          {v1::CAUSE_COMPUTE_PROHIBITED, "Allow compute with nvidia-smi -c DEFAULT -i {card}."},
          {v1::CAUSE_MIG_NOT_ENUMERATED,
           "Give each process its own slice, by UUID, in CUDA_VISIBLE_DEVICES."},
      }};
}

Vendor Amd() {
  return {
      .kind = v1::KIND_ROCM,
      .type = v1::DEVICE_TYPE_ROCM,
      .category = v1::CATEGORY_GPU,
      .maker = "AMD",
      .pci_vendor = 0x1002,
      .node_prefix = "/dev/dri/renderD",
      .uuid_prefixes = {"gpu-"},
      .architecture_prefix = "gfx",
      .in_tensorflow = true,
      .mask = {.variable = "ROCR_VISIBLE_DEVICES",
               .layers = {{"HIP_VISIBLE_DEVICES", &field::kOrdinal, true},
                          {"CUDA_VISIBLE_DEVICES", &field::kOrdinal},
                          {"GPU_DEVICE_ORDINAL", &field::kOpenclOrdinal}}},
      .reset_command = "amd-smi reset --gpureset --gpu {card}",
      .remedies = {
          {v1::CAUSE_NODE_MISSING,
           "Pass the nodes into the container (docker: --device /dev/kfd --device /dev/dri)."}}};
}

}  // namespace

std::span<const Vendor> Vendors() {
  // Without a size of its own, so that a kind without a row does not compile.
  static const std::array<Vendor, v1::Kind_MAX> kVendors = std::array{
      Vendor{.kind = v1::KIND_CPU, .type = v1::DEVICE_TYPE_CPU, .category = v1::CATEGORY_CPU},
      Nvidia(),
      Amd(),
      Vendor{.kind = v1::KIND_OTHER, .type = v1::DEVICE_TYPE_OTHER, .category = v1::CATEGORY_GPU},
  };
  return kVendors;
}

const Vendor& VendorOf(v1::Kind kind) { return *std::ranges::find(Vendors(), kind, &Vendor::kind); }

const Vendor& VendorOnPci(uint32_t pci_vendor) {
  const auto found = std::ranges::find(Vendors(), pci_vendor, &Vendor::pci_vendor);
  return pci_vendor != 0 && found != Vendors().end() ? *found : VendorOf(v1::KIND_OTHER);
}

v1::Kind KindOf(const v1::Device& device) {
  if (device.kind() > 0 && device.kind() <= v1::Kind_MAX &&
      VendorOf(device.kind()).type == device.type())
    return device.kind();
  const auto found = std::ranges::find(Vendors(), device.type(), &Vendor::type);
  return found != Vendors().end() && found->type != v1::DEVICE_TYPE_OTHER ? found->kind
                                                                          : v1::KIND_OTHER;
}

v1::Device NewDevice(const Vendor& vendor) {
  v1::Device device;
  device.set_type(vendor.type);
  device.set_kind(vendor.kind);
  device.set_category(vendor.category);
  if (!vendor.maker.empty()) device.set_vendor(std::string(vendor.maker));
  if (vendor.pci_vendor != 0) device.set_vendor_id(fmt::format("{:#06x}", vendor.pci_vendor));
  return device;
}

Kinds KindsOfType(int type) {
  const int known = type > 0 && type <= v1::DeviceType_MAX ? type : v1::DEVICE_TYPE_OTHER;
  return KindsWhere([&](const Vendor& vendor) { return vendor.type == known; });
}

std::vector<std::string> KindNames(Kinds kinds) {
  std::vector<std::string> names;
  for (const Vendor& vendor : Vendors()) {
    if (kinds.Has(vendor.kind)) names.push_back(NameOf(vendor.kind));
  }
  return names;
}

}  // namespace lsxpu
