#include "probe/pci/pci.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "model/pci_address.h"
#include "model/printable.h"
#include "probe/pci/pci_names.h"

namespace lsxpu {
namespace {

constexpr const char* kPciDevices = "sys/bus/pci/devices";
constexpr uint16_t kIntelVendor = 0x8086;

struct PciIds {
  std::optional<uint32_t> vendor;
  std::optional<uint32_t> device;
};

// The class and subclass, as 0x0302.
std::optional<uint32_t> ReadPciClass(const SysDir& dir) {
  auto code = ReadPciHex(dir, "class", 6);
  if (!code) {
    const std::string uevent = dir.Read("uevent");
    const std::string_view digits = FindValue(uevent, "PCI_CLASS", '=').value_or("");
    if (digits.size() >= 5) code = ParseInteger<uint32_t>(digits, 16);
  }
  return code ? std::optional(*code >> 8U) : std::nullopt;
}

PciIds ReadPciIds(const SysDir& root, const SysDir& dir, const std::string& address) {
  PciIds ids = {ReadPciHex(dir, "vendor", 4), ReadPciHex(dir, "device", 4)};
  if (ids.vendor && ids.device) return ids;
  const std::string uevent = dir.Read("uevent");
  const std::string_view both = FindValue(uevent, "PCI_ID", '=').value_or("");
  if (both.size() == 9 && both[4] == ':') {
    return {ParseInteger<uint32_t>(both.substr(0, 4), 16),
            ParseInteger<uint32_t>(both.substr(5), 16)};
  }
  if (!ids.vendor && root.Exists("proc/driver/nvidia/gpus/" + address)) ids.vendor = kNvidiaVendor;
  return ids;
}

// The displays of management controllers and hypervisors compute nothing.
bool IsConsoleDisplay(uint32_t vendor, std::optional<uint32_t> device) {
  constexpr auto kVendors = std::to_array<uint32_t>({
      0x1013,  // Cirrus Logic
      0x102b,  // Matrox
      0x1234,  // Bochs and QEMU
      0x126f,  // Silicon Motion
      0x1414,  // Hyper-V
      0x15ad,  // VMware
      0x18ca,  // XGI
      0x19e5,  // Huawei iBMC
      0x1a03,  // ASPEED
      0x1ab8,  // Parallels
      0x1ae0,  // Google
      0x1af4,  // virtio
      0x1b36,  // QXL
      0x1d0f,  // Amazon
      0x5333,  // S3
      0x80ee,  // VirtualBox
  });
  constexpr uint32_t kAtiEs1000 = 0x515e;
  constexpr uint32_t kAtiRageXl = 0x4752;
  if (vendor == kAmdVendor) return device == kAtiEs1000 || device == kAtiRageXl;
  return std::ranges::find(kVendors, vendor) != kVendors.end();
}

bool IsDisplayClass(uint32_t pci_class) { return pci_class >> 8U == 0x03; }

bool IsAcceleratorClass(uint32_t pci_class, const SysDir& dir) {
  // Some NPUs call themselves co-processors or signal processors; their driver gives them away.
  const bool vague = pci_class == 0x0b40 || pci_class == 0x1180;
  return pci_class >> 8U == 0x12 || (vague && dir.Exists("accel"));
}

std::optional<std::string> BoundDriver(const SysDir& dir) {
  if (auto name = dir.LinkName("driver")) return name;
  const std::string uevent = dir.Read("uevent");
  const auto name = FindValue(uevent, "DRIVER", '=');
  return name ? std::optional(CleanName(*name)) : std::nullopt;
}

void DescribeCard(const SysDir& dir, uint16_t vendor, std::optional<uint32_t> product,
                  v1::Device& device) {
  if (product) device.set_pci_device_id(fmt::format("{:#06x}", *product));
  if (!device.has_vendor()) device.set_vendor(PciVendorName(vendor).value_or(device.vendor_id()));
  if (const auto name = product ? PciProductName(vendor, *product) : std::nullopt) {
    device.set_model(*name);
  }
  if (const auto driver = BoundDriver(dir)) device.set_kernel_driver(*driver);
  // Intel reserves this address for the GPU inside the processor.
  if (vendor == kIntelVendor && device.category() == v1::CATEGORY_GPU) {
    device.set_integrated(device.pci_bus_id() == "0000:00:02.0");
  }
}

}  // namespace

SysDir PciDir(const SysDir& root, const std::string& address) {
  return root.Dir(kPciDevices).Dir(address.empty() ? "none" : address);
}

v1::Device DeviceOfVendor(uint16_t vendor) {
  v1::Device device;
  device.set_type(v1::DEVICE_TYPE_OTHER);
  device.set_category(v1::CATEGORY_GPU);
  device.set_vendor_id(fmt::format("{:#06x}", vendor));
  if (vendor == kNvidiaVendor) {
    device.set_type(v1::DEVICE_TYPE_CUDA);
    device.set_vendor("NVIDIA");
  } else if (vendor == kAmdVendor) {
    device.set_type(v1::DEVICE_TYPE_ROCM);
    device.set_vendor("AMD");
  } else if (vendor == kIntelVendor) {
    device.set_vendor("Intel");
  }
  return device;
}

std::optional<uint32_t> ReadPciHex(const SysDir& device, const std::string& name, size_t digits) {
  const std::string text = device.Read(name);
  std::string_view value = Trim(text);
  if (!ConsumePrefix(value, "0x") || value.size() < digits) return std::nullopt;
  const auto number = ParseInteger<uint32_t>(value, 16);
  return number && *number >> (4 * digits) == 0 ? number : std::nullopt;
}

void ReadPciLocation(const SysDir& device, Sighting& sighting) {
  // The kernel writes -1 for "no affinity", which is common in virtual machines.
  const auto node = device.Number<unsigned>("numa_node");
  if (node && *node < kMaxCpus) sighting.mutable_device()->set_numa_node(*node);
  const auto cpus = device.Cpus("local_cpulist", "local_cpus");
  if (cpus && !cpus->empty()) sighting.mutable_device()->set_local_cpus(FormatCpuList(*cpus));

  const std::string path = device.Resolve(".").value_or("");
  auto parts = Split(path, '/');
  parts.pop_back();
  for (const std::string_view part : parts) {
    const bool root_complex = part.starts_with("pci") && Contains(part, ":");
    if (root_complex || PciAddress::Parse(part)) sighting.add_pci_path(Printable(part));
  }
}

bool IsAsleep(const SysDir& device) {
  return device.Dir("power").Line("runtime_status") == "suspended";
}

void ProbePci(const SysDir& root, Reporter& reporter) {
  const SysDir devices = root.Dir(kPciDevices);
  if (!devices && errno != ENOENT) {
    reporter.Conclude(v1::OUTCOME_FAILED, "cannot open /sys/bus/pci/devices: " + ErrnoText());
  } else if (!devices && root.live() && !root.Exists("sys/devices")) {
    reporter.Conclude(v1::OUTCOME_FAILED, "/sys is not mounted");
  }
  for (const SysDir::Entry& entry : devices.Entries()) {
    const auto address = PciAddress::Parse(entry.name);
    if (!address || address->ToString() != entry.name) continue;
    const SysDir dir = devices.Dir(entry.name);
    const auto pci_class = ReadPciClass(dir);
    if (pci_class && !IsDisplayClass(*pci_class) && !IsAcceleratorClass(*pci_class, dir)) continue;
    const auto [vendor, product] = ReadPciIds(root, dir, entry.name);
    if (!pci_class || !vendor) {
      reporter.Conclude(v1::OUTCOME_FAILED,
                        "cannot tell what kind of device " + entry.name + " is");
      continue;
    }
    if (IsDisplayClass(*pci_class) && IsConsoleDisplay(*vendor, product)) continue;

    Sighting& sighting = *reporter.findings().add_sightings();
    v1::Device& device = *sighting.mutable_device() =
        DeviceOfVendor(static_cast<uint16_t>(*vendor));
    device.set_pci_bus_id(entry.name);
    // AMD's Instinct cards are GPUs of the accelerator class.
    if (!IsDisplayClass(*pci_class) && device.type() == v1::DEVICE_TYPE_OTHER) {
      device.set_category(v1::CATEGORY_ACCELERATOR);
    }
    DescribeCard(dir, static_cast<uint16_t>(*vendor), product, device);
    ReadPciLocation(dir, sighting);
  }
}

}  // namespace lsxpu
