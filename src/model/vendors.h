#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/field.h"

namespace lsxpu {

// How a program is given some of a vendor's GPUs.
struct MaskRules {
  // A variable that indexes what the main one leaves.
  struct Layer {
    const char* variable;
    // The device's number under an inherited value. One without it stays hidden.
    const Field* ordinal;
    // Else it is rewritten only where it is inherited.
    bool always = false;
    // What its value starts with.
    std::string_view prefix;
  };

  // Takes UUIDs, or the field `id`. Null if the vendor has no mask.
  const char* variable = nullptr;
  // A number that it takes too, and that is preferred where each GPU has it.
  const Field* number = nullptr;
  // "NAME=value" to set beside a mask of indices.
  std::string_view index_order;
  std::vector<Layer> layers;
  // Hides every GPU: an invalid entry ends the list. Some ROCm releases read an empty value as
  // unset.
  const char* none = "-1";
};

// All that shared code knows of one kind of device.
struct Vendor {
  struct Remedy {
    v1::Cause cause;
    // {card} stands for the card, as the vendor's tools name it.
    std::string_view text;
  };

  // An accelerator that its PCI ids identify, whatever class it claims.
  struct Product {
    uint16_t pci_vendor;
    uint16_t first_id;
    uint16_t last_id;
    std::string_view name;
    // Nominal, and 0 where it is not certain.
    unsigned gibibytes = 0;
    // Followed by a number, where sysfs does not name the device's node.
    std::string_view node_prefix;
  };

  // A file that shows the vendor's driver, with what it must hold if that matters.
  struct Sign {
    std::string_view path;
    std::string_view text;
  };

  v1::Kind kind;
  v1::DeviceType type;
  v1::Category category;
  std::string_view maker;
  uint16_t pci_vendor = 0;
  // Some of its GPUs claim the PCI class of accelerators.
  bool has_headless_gpus = false;
  std::vector<Product> products;
  // Programs reach it through vfio, which for others means that a virtual machine has it.
  bool uses_vfio = false;
  // The kernel drivers that it works with, by the start of their names. With none, any but vfio.
  std::vector<std::string_view> kernel_drivers;
  // Nodes that a program must open, whichever card it uses.
  std::vector<std::string_view> control_nodes;
  // Any of these starts its probes even where PCI shows no card.
  std::vector<Sign> signs;
  // The same under WSL, where Windows hides each GPU behind a device of its own.
  std::vector<Sign> wsl_signs;
  // A library of the vendor talks to the card, so one that works with it is awake.
  bool asked_through_library = false;
  // A runtime gives it an `ordinal`.
  bool numbered = false;
  // Most hosts that have such a GPU never compute on it. One inside the processor counts only
  // where it is named, and the mask is set only where one is usable.
  bool seldom_used = false;
  // The folder in which its kernel module names its cards by address.
  std::string_view card_list;
  // Its own node is this and a number: for a GPU, `device_minor`.
  std::string_view node_prefix;
  // The folder in its PCI function that has an entry named as that node is.
  std::string_view node_folder;
  // What `uuid` can start with, in lower case.
  std::vector<std::string_view> uuid_prefixes;
  // What `architecture` starts with.
  std::string_view architecture_prefix;
  // Selects by `id`, as in nvml:2.
  std::string_view index_word;
  // Its partitions are slices: listed beside their card, named by UUID, and out of reach of peers.
  bool has_slices = false;
  // TensorFlow numbers these GPUs, vendor after vendor in the order of the table.
  bool in_tensorflow = false;
  MaskRules mask;
  // Where the runtime works and the library that reports health does not.
  std::string_view health_remedy;
  // How to reset {card}.
  std::string_view reset_command;
  // These replace doctor's general ones.
  std::vector<Remedy> remedies;
};

// One for each kind.
std::span<const Vendor> Vendors();
const Vendor& VendorOf(v1::Kind kind);
// By its product, else by the maker of its GPU, else the row of `other`.
const Vendor& VendorOnPci(uint32_t pci_vendor, uint32_t pci_device, bool display);
// The same for a record.
const Vendor& VendorOnPci(const v1::Device& device);
// Null if it is in no row.
const Vendor::Product* FindProduct(const v1::Device& device);
// For "0x10de". 0 if it is no id.
uint32_t ParsePciId(std::string_view text);

// From `kind`, else from `type`. What is newer than this release is `other`.
v1::Kind KindOf(const v1::Device& device);
inline const Vendor& VendorOf(const v1::Device& device) { return VendorOf(KindOf(device)); }

// A device with only what the row says of it.
v1::Device NewDevice(const Vendor& vendor);

template <typename Predicate>
Kinds KindsWhere(const Predicate& predicate) {
  Kinds kinds;
  for (const Vendor& vendor : Vendors()) {
    if (predicate(vendor)) kinds |= Kinds{vendor.kind};
  }
  return kinds;
}

inline Kinds GpuKinds() {
  return KindsWhere([](const Vendor& vendor) { return vendor.category == v1::CATEGORY_GPU; });
}

// A type that is newer than this release counts as `other`.
Kinds KindsOfType(int type);
std::vector<std::string> KindNames(Kinds kinds);

}  // namespace lsxpu
