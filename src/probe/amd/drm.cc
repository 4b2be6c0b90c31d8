#include "probe/amd/drm.h"

#include <algorithm>

#include "probe/pci/pci.h"
#include "probe/pci/pci_names.h"

namespace lsxpu {
namespace {

// Pools come in whole pages, so anything else is a file that was cut.
std::optional<uint64_t> ReadPool(const SysDir& card, const std::string& name) {
  const auto bytes = card.Number(name);
  return bytes && *bytes > 0 && *bytes % 4096 == 0 ? bytes : std::nullopt;
}

std::optional<std::string> AmdModel(const SysDir& card, const v1::Device& device) {
  if (auto name = card.Line("product_name")) return name;
  std::string_view id = device.pci_device_id();
  ConsumePrefix(id, "0x");
  if (const auto product = ParseInteger<uint32_t>(id, 16)) {
    const auto revision = ReadPciHex(card, "revision", 2);
    if (auto name = revision ? AmdProductName(*product, *revision) : std::nullopt) return name;
    if (auto name = PciProductName(kAmdVendor, *product)) return name;
  }
  return device.has_architecture() ? std::optional(device.architecture()) : std::nullopt;
}

void ReadAmdPools(const SysDir& card, v1::Device& device) {
  const auto vram = ReadPool(card, "mem_info_vram_total");
  if (vram && !device.has_memory_size()) {
    device.set_memory_size(*vram);
    device.set_memory_source(v1::MEMORY_SOURCE_DRM);
  }
  // Only an APU's pool can be far larger than its video memory.
  const bool shared_pool = vram && device.memory_size() / 2 > *vram;
  if (shared_pool) device.set_integrated(true);
  if (device.integrated()) {
    if (vram) device.set_dedicated_memory(*vram);
    if (const auto gtt = ReadPool(card, "mem_info_gtt_total")) device.set_gtt_memory(*gtt);
  }
  const auto used = card.Number("mem_info_vram_used");
  if (vram && used && *used <= *vram && (!device.integrated() || *vram == device.memory_size())) {
    device.set_memory_free(*vram - *used);
  }
}

void ReadAmdHwmon(const SysDir& card, v1::Device& device) {
  const SysDir monitors = card.Dir("hwmon");
  for (const unsigned number : monitors.Numbered("hwmon")) {
    const SysDir hwmon = monitors.Dir("hwmon" + std::to_string(number));
    // The MI300 has no edge sensor, and starts at the junction's.
    auto millidegrees = hwmon.Number<int32_t>("temp1_input");
    if (!millidegrees) millidegrees = hwmon.Number<int32_t>("temp2_input");
    if (millidegrees) device.set_temperature(*millidegrees / 1e3);
    auto microwatts = hwmon.Number<uint32_t>("power1_average");
    if (!microwatts) microwatts = hwmon.Number<uint32_t>("power1_input");
    if (microwatts) device.set_power(*microwatts / 1e6);
    const uint32_t cap = hwmon.Number<uint32_t>("power1_cap").value_or(0);
    if (cap > 0) device.set_power_limit(cap / 1e6);
  }
}

void ReadAmdRas(const SysDir& ras, v1::Device& device) {
  bool complete = true;
  for (const SysDir::Entry& entry : ras.Entries()) {
    if (!entry.name.ends_with("_err_count")) continue;
    const std::string counts = ras.Read(entry.name);
    const auto uncorrected = ParseInteger<uint64_t>(FindValue(counts, "ue").value_or(""));
    const auto corrected = ParseInteger<uint64_t>(FindValue(counts, "ce").value_or(""));
    complete = complete && uncorrected && corrected;
    device.set_ecc_uncorrected(device.ecc_uncorrected() + uncorrected.value_or(0));
    device.set_ecc_corrected(device.ecc_corrected() + corrected.value_or(0));
  }
  // With a block unread, a zero would be a guess.
  if (!complete) {
    device.clear_ecc_corrected();
    if (device.ecc_uncorrected() == 0) device.clear_ecc_uncorrected();
    device.add_unreadable("ecc_uncorrected: a file in ras/ could not be read");
  }

  const auto pages = ras.TryRead("gpu_vram_bad_pages").text;
  if (!pages) return;
  std::string flags;
  for (const std::string_view line : Split(Trim(*pages), '\n')) {
    const std::string_view flag = Trim(Split(line, ':').back());
    if (!line.empty() && flag != "R" && flag != "P" && flag != "F") return;
    flags += flag;
  }
  device.set_retired_pages(static_cast<uint32_t>(std::ranges::count(flags, 'R')));
  device.set_page_retirement_pending(Contains(flags, "P"));
  device.set_page_retirement_failed(Contains(flags, "F"));
}

}  // namespace

void ReadAmdCard(const SysDir& card, v1::Device& device) {
  if (const auto model = AmdModel(card, device)) device.set_model(*model);
  if (const auto serial = card.Line("serial_number")) device.set_serial(*serial);
  if (const auto vbios = card.Line("vbios_version")) device.set_vbios_version(*vbios);
  const std::string id = card.Line("unique_id").value_or("");
  if (device.has_partition() && id.size() == 16 &&
      ParseInteger<uint64_t>(id, 16).value_or(0) != 0) {
    device.set_parent("GPU-" + id);
  }
  if (const auto compute = card.Line("current_compute_partition")) {
    const auto memory = card.Line("current_memory_partition");
    device.set_partition_mode(memory ? *compute + "/" + *memory : *compute);
  }
  // These files describe the whole card.
  if (!device.has_partition()) ReadAmdPools(card, device);
}

void ReadAmdSensors(const SysDir& card, v1::Device& device) {
  if (IsAsleep(card)) return;
  const auto busy = card.Number<uint32_t>("gpu_busy_percent");
  if (busy && *busy <= 100 && !device.has_partition()) device.set_utilization(*busy);
  if (const auto replays = card.Number("pcie_replay_count")) device.set_pcie_replays(*replays);
  ReadAmdHwmon(card, device);
  ReadAmdRas(card.Dir("ras"), device);
}

}  // namespace lsxpu
