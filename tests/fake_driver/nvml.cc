// A libnvidia-ml.so.1 that answers from a data file.
#include <cstring>
#include <mutex>
#include <set>
#include <span>
#include <sstream>
#include <utility>

#include "machine.h"
#include "probe/nvidia/nvml_abi.h"

namespace {

namespace nvml = lsxpu::nvml;
using fake::Scope;
using nvml::Device;

Device HandleOf(const Scope& scope) {
  static std::set<Scope> scopes;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  return reinterpret_cast<Device>(const_cast<Scope*>(&*scopes.insert(scope).first));
}

const Scope& ScopeOf(Device device) {
  static const Scope kMachine;
  return device == nullptr ? kMachine : *reinterpret_cast<const Scope*>(device);
}

template <typename T>
int Give(Device device, const char* function, const std::string& key, T* out) {
  if (const int fault = fake::Fault(ScopeOf(device), function)) return fault;
  const auto number = fake::Number(ScopeOf(device), key);
  if (number) *out = static_cast<T>(*number);
  return number ? nvml::kSuccess : nvml::kNotSupported;
}

int GiveText(Device device, const char* function, const std::string& key, char* out, size_t size) {
  if (const int fault = fake::Fault(ScopeOf(device), function)) return fault;
  const auto text = fake::Text(ScopeOf(device), key);
  if (text) fake::CopyText(*text, out, size);
  return text ? nvml::kSuccess : nvml::kNotSupported;
}

template <typename Memory>
int GiveMemory(Device device, const char* function, Memory* memory) {
  const int result = Give(device, function, "memory_mib", &memory->total);
  memory->total <<= 20U;
  memory->free = fake::Number(ScopeOf(device), "free_mib").value_or(0) << 20U;
  memory->used = memory->total - std::min(memory->total, memory->free);
  return result;
}

template <typename T>
int GiveModes(Device device, const char* function, const std::string& key, T* current, T* pending) {
  const int result = Give(device, function, key, current);
  *pending = static_cast<T>(fake::Number(ScopeOf(device), key + "_pending").value_or(*current));
  return result;
}

// The first key says whether the call is supported, and the others default to 0.
template <typename T>
T Also(Device device, const std::string& key) {
  return static_cast<T>(fake::Number(ScopeOf(device), key).value_or(0));
}

template <typename Info>
int GiveFabric(Device device, const char* function, Info* info) {
  info->status = Also<int>(device, "fabric_status");
  info->clique = Also<uint32_t>(device, "fabric_clique");
  info->cluster.fill(Also<uint8_t>(device, "fabric_cluster"));
  return Give(device, function, "fabric_state", &info->state);
}

// "PID:MIB ...", where "PID:" has no figure, or "none".
int GiveProcesses(Device device, const char* function, const std::string& key, unsigned* count,
                  nvml::Process* out) {
  if (const int fault = fake::Fault(ScopeOf(device), function)) return fault;
  const auto text = fake::Text(ScopeOf(device), key);
  if (!text) return nvml::kNotSupported;
  const unsigned room = std::exchange(*count, 0);
  std::istringstream words(*text == "none" ? "" : *text);
  for (std::string word; words >> word; ++*count) {
    const std::string mib = word.substr(word.find(':') + 1);
    if (*count < room)
      out[*count] = {static_cast<uint32_t>(std::stoul(word)),
                     mib.empty() ? UINT64_MAX : std::stoull(mib) << 20U, ~0U, ~0U};
  }
  return *count > room ? nvml::kInsufficientSize : nvml::kSuccess;
}

std::map<Device, uint64_t>& LastXids() {
  static std::map<Device, uint64_t> by_card;
  return by_card;
}

// "switch", "down", or the number of the GPU at the other end.
std::string LinkEnd(Device device) {
  return fake::Text(ScopeOf(device), "nvlink_to").value_or("down");
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): NVIDIA chose the names.
extern "C" {

int nvmlInit_v2() { return fake::Fault("", __func__); }
int nvmlSystemGetDriverVersion(char* out, unsigned size) {
  return GiveText(nullptr, __func__, "driver", out, size);
}
int nvmlSystemGetCudaDriverVersion_v2(int* out) {
  return Give(nullptr, __func__, "cuda_version", out);
}
int nvmlDeviceGetCount_v2(unsigned* out) { return Give(nullptr, __func__, "gpus", out); }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Device* out) {
  *out = HandleOf(std::to_string(index) + ".");
  return fake::Fault(ScopeOf(*out), __func__);
}

int nvmlDeviceGetName(Device gpu, char* out, unsigned size) {
  return GiveText(gpu, __func__, fake::Text(ScopeOf(gpu), "nvml_name") ? "nvml_name" : "name", out,
                  size);
}
int nvmlDeviceGetUUID(Device gpu, char* out, unsigned size) {
  return GiveText(gpu, __func__, "uuid", out, size);
}
int nvmlDeviceGetSerial(Device gpu, char* out, unsigned size) {
  return GiveText(gpu, __func__, "serial", out, size);
}
int nvmlDeviceGetVbiosVersion(Device gpu, char* out, unsigned size) {
  return GiveText(gpu, __func__, "vbios", out, size);
}
int nvmlDeviceGetMinorNumber(Device gpu, unsigned* out) {
  return Give(gpu, __func__, "minor", out);
}
int nvmlDeviceGetMemoryBusWidth(Device gpu, unsigned* out) {
  return Give(gpu, __func__, "bus_bits", out);
}
int nvmlDeviceGetPowerUsage(Device gpu, unsigned* out) {
  return Give(gpu, __func__, "power_mw", out);
}
int nvmlDeviceGetEnforcedPowerLimit(Device gpu, unsigned* out) {
  return Give(gpu, __func__, "power_limit_mw", out);
}
int nvmlDeviceGetPersistenceMode(Device gpu, int* out) {
  return Give(gpu, __func__, "persistence", out);
}
int nvmlDeviceGetComputeMode(Device gpu, int* out) {
  return Give(gpu, __func__, "compute_mode", out);
}
int nvmlDeviceGetMaxMigDeviceCount(Device gpu, unsigned* out) {
  return Give(gpu, __func__, "mig_slots", out);
}
int nvmlDeviceGetRetiredPagesPendingStatus(Device gpu, int* out) {
  return Give(gpu, __func__, "pages_pending", out);
}
int nvmlDeviceGetCurrentClocksEventReasons(Device gpu, uint64_t* out) {
  return Give(gpu, __func__, "clock_events", out);
}
int nvmlDeviceGetCurrentClocksThrottleReasons(Device gpu, uint64_t* out) {
  return Give(gpu, __func__, "clock_events", out);
}
int nvmlDeviceGetCurrPcieLinkWidth(Device gpu, unsigned* out) {
  return Give(gpu, __func__, "pcie_width", out);
}
int nvmlDeviceGetMaxPcieLinkWidth(Device gpu, unsigned* out) {
  return Give(gpu, __func__, "pcie_max_width", out);
}
int nvmlDeviceGetCurrPcieLinkGeneration(Device gpu, unsigned* out) {
  return Give(gpu, __func__, "pcie_generation", out);
}
int nvmlDeviceGetMaxPcieLinkGeneration(Device gpu, unsigned* out) {
  return Give(gpu, __func__, "pcie_max_generation", out);
}
int nvmlDeviceGetPcieReplayCounter(Device gpu, unsigned* out) {
  return Give(gpu, __func__, "pcie_replays", out);
}
int nvmlDeviceGetMemoryInfo(Device gpu, nvml::Memory* out) {
  return GiveMemory(gpu, __func__, out);
}
int nvmlDeviceGetMemoryInfo_v2(Device gpu, nvml::MemoryV2* out) {
  return GiveMemory(gpu, __func__, out);
}
int nvmlDeviceGetUtilizationRates(Device gpu, nvml::Utilization* out) {
  out->memory = Also<uint32_t>(gpu, "memory_utilization");
  return Give(gpu, __func__, "utilization", &out->gpu);
}
int nvmlDeviceGetClockInfo(Device gpu, int clock, unsigned* out) {
  return Give(gpu, __func__, clock == nvml::kClockMemory ? "memory_clock_mhz" : "clock_mhz", out);
}
int nvmlDeviceGetPerformanceState(Device gpu, int* out) {
  return Give(gpu, __func__, "pstate", out);
}
int nvmlDeviceGetTotalEnergyConsumption(Device gpu, uint64_t* out) {
  return Give(gpu, __func__, "energy_mj", out);
}
int nvmlDeviceGetFanSpeed(Device gpu, unsigned* out) { return Give(gpu, __func__, "fan", out); }

int nvmlEventSetCreate(nvml::EventSet* out) {
  *out = reinterpret_cast<nvml::EventSet>(&LastXids());
  return fake::Fault("", __func__);
}
int nvmlDeviceRegisterEvents(Device gpu, uint64_t /*types*/, nvml::EventSet /*set*/) {
  LastXids()[gpu] = Also<uint64_t>(gpu, "xid_event");
  return fake::Fault(ScopeOf(gpu), __func__);
}
// Each new value of the key xid_event is an event.
int nvmlEventSetWait_v2(nvml::EventSet /*set*/, nvml::Event* out, unsigned /*timeout*/) {
  constexpr int kTimeout = 10;
  if (const int fault = fake::Fault("", __func__)) return fault;
  for (auto& [gpu, last] : LastXids()) {
    *out = {gpu, nvml::kXidEvents, Also<uint64_t>(gpu, "xid_event")};
    if (std::exchange(last, out->xid) != out->xid) return nvml::kSuccess;
  }
  return kTimeout;
}
int nvmlDeviceGetTemperatureV(Device gpu, nvml::Temperature* out) {
  return Give(gpu, __func__, "temperature", &out->celsius);
}
int nvmlDeviceGetTemperature(Device gpu, int /*sensor*/, unsigned* out) {
  return Give(gpu, __func__, "temperature", out);
}
int nvmlDeviceGetEccMode(Device gpu, int* out, int* pending) {
  return GiveModes(gpu, __func__, "ecc", out, pending);
}
int nvmlDeviceGetMigMode(Device gpu, unsigned* out, unsigned* pending) {
  return GiveModes(gpu, __func__, "mig", out, pending);
}
int nvmlDeviceGetAttributes_v2(Device gpu, nvml::Attributes* out) {
  return Give(gpu, __func__, "sms", &out->multiprocessors);
}
int nvmlDeviceGetP2PStatus(Device gpu, Device /*peer*/, int /*kind*/, int* out) {
  return Give(gpu, __func__, "peer_status", out);
}
int nvmlDeviceGetTopologyCommonAncestor(Device gpu, Device /*peer*/, int* out) {
  return Give(gpu, __func__, "ancestor", out);
}

int nvmlDeviceGetPciInfo_v3(Device gpu, nvml::PciInfo* out) {
  out->ids = Also<uint32_t>(gpu, "pci_ids");
  out->subsystem_ids = Also<uint32_t>(gpu, "subsystem_ids");
  return GiveText(gpu, __func__, "pci", out->bus_id.data(), out->bus_id.size());
}

int nvmlDeviceGetCudaComputeCapability(Device gpu, int* major, int* minor) {
  Give(gpu, __func__, "cc_minor", minor);
  return Give(gpu, __func__, "cc_major", major);
}

int nvmlDeviceGetMaxClockInfo(Device gpu, int clock, unsigned* out) {
  return Give(gpu, __func__, clock == nvml::kClockMemory ? "memory_mhz" : "max_mhz", out);
}

int nvmlDeviceGetApplicationsClock(Device gpu, int clock, unsigned* out) {
  return Give(gpu, __func__,
              clock == nvml::kClockMemory ? "application_memory_mhz" : "application_mhz", out);
}
int nvmlDeviceGetMigDeviceHandleByIndex(Device gpu, unsigned slot, Device* out) {
  if (const int fault = fake::Fault(ScopeOf(gpu), __func__)) return fault;
  const auto slices = fake::Children(ScopeOf(gpu), "slices");
  // Real slots have gaps.
  if (slot % 2 != 0 || slot / 2 >= slices.size()) return nvml::kNotFound;
  *out = HandleOf(slices[slot / 2]);
  return nvml::kSuccess;
}

int nvmlDeviceGetNvLinkState(Device gpu, unsigned link, int* out) {
  unsigned links = 0;
  if (const int error = Give(gpu, __func__, "nvlinks", &links)) return error;
  *out = LinkEnd(gpu) == "down" ? 0 : 1;
  return link < links ? nvml::kSuccess : nvml::kInvalidArgument;
}

int nvmlDeviceGetNvLinkRemoteDeviceType(Device gpu, unsigned /*link*/, int* out) {
  *out = LinkEnd(gpu) == "switch" ? nvml::kRemoteSwitch : 0;
  return fake::Fault(ScopeOf(gpu), __func__);
}

int nvmlDeviceGetNvLinkRemotePciInfo_v2(Device gpu, unsigned /*link*/, nvml::PciInfo* out) {
  fake::CopyText(fake::Text(LinkEnd(gpu) + ".", "pci").value_or(""), out->bus_id.data(),
                 out->bus_id.size());
  return fake::Fault(ScopeOf(gpu), __func__);
}

int nvmlDeviceGetTotalEccErrors(Device gpu, int type, int span, uint64_t* out) {
  const std::string key = type == nvml::kCorrected ? "ecc_corrected" : "ecc_uncorrected";
  return Give(gpu, __func__, span == nvml::kLifetime ? key + "_lifetime" : key, out);
}

int nvmlDeviceGetRemappedRows(Device gpu, unsigned* corrected, unsigned* uncorrected,
                              unsigned* pending, unsigned* failed) {
  *corrected = 0;
  Give(gpu, __func__, "remap_pending", pending);
  Give(gpu, __func__, "remap_failed", failed);
  return Give(gpu, __func__, "remapped_rows", uncorrected);
}

// A field's key is "field_ID", or for one link "field_ID_LINK".
int nvmlDeviceGetFieldValues(Device gpu, int count, nvml::FieldValue* fields) {
  for (nvml::FieldValue& field : std::span(fields, static_cast<size_t>(count))) {
    std::string key = "field_" + std::to_string(field.id);
    if (const std::string own = key + "_" + std::to_string(field.scope);
        fake::Text(ScopeOf(gpu), own))
      key = own;
    if (field.id == nvml::kFieldLinkSpeed) key = "nvlink_mbps";
    if (field.id == nvml::kFieldRecoveryAction) key = "recovery";
    int32_t value = 0;
    field.error = Give(gpu, __func__, key, &value);
    field.type = value < 0 ? nvml::kValueInt : nvml::kValueUnsigned;
    // The rest of the union is not cleared.
    field.value.fill(std::byte{0xAB});
    std::memcpy(field.value.data(), &value, sizeof value);
  }
  return nvml::kSuccess;
}

int nvmlDeviceGetGpuFabricInfoV(Device gpu, nvml::FabricInfo* out) {
  out->health = Also<uint32_t>(gpu, "fabric_mask");
  return GiveFabric(gpu, __func__, out);
}
int nvmlDeviceGetGpuFabricInfo(Device gpu, nvml::FirstFabricInfo* out) {
  return GiveFabric(gpu, __func__, out);
}

int nvmlDeviceGetSramEccErrorStatus(Device gpu, nvml::SramErrors* out) {
  out->lifetime.parity = Also<uint64_t>(gpu, "sram_lifetime");
  out->threshold_exceeded = Also<uint32_t>(gpu, "sram_threshold");
  return Give(gpu, __func__, "sram_errors", &out->since_load.double_bit);
}
int nvmlDeviceGetRepairStatus(Device gpu, nvml::Repairs* out) {
  out->tpc_pending = Also<uint32_t>(gpu, "tpc_repair");
  return Give(gpu, __func__, "channel_repair", &out->channel_pending);
}
int nvmlDeviceGetUnrepairableMemoryFlag_v1(Device gpu, uint32_t* out) {
  return Give(gpu, __func__, "unrepairable", out);
}
int nvmlDeviceValidateInforom(Device gpu) { return fake::Fault(ScopeOf(gpu), __func__); }
int nvmlDeviceGetTemperatureThreshold(Device gpu, int which, unsigned* out) {
  constexpr std::array kKeys = {"shutdown_c", "slowdown_c", "memory_max_c", "operating_max_c"};
  return Give(gpu, __func__, kKeys.at(static_cast<size_t>(which)), out);
}
int nvmlDeviceGetMarginTemperature(Device gpu, nvml::Margin* out) {
  return Give(gpu, __func__, "margin", &out->degrees);
}
int nvmlDeviceGetNvLinkErrorCounter(Device gpu, unsigned /*link*/, int counter, uint64_t* out) {
  return Give(gpu, __func__, "link_counter_" + std::to_string(counter), out);
}
int nvmlDeviceGetVirtualizationMode(Device gpu, int* out) {
  return Give(gpu, __func__, "virtualization", out);
}
int nvmlDeviceGetGridLicensableFeatures_v4(Device gpu, nvml::Licences* out) {
  *out = {.supported = 1, .count = 2};
  return Give(gpu, __func__, "licensed", &out->features[1].licensed);
}
int nvmlDeviceGetGspFirmwareMode(Device gpu, unsigned* out, unsigned* usual) {
  return GiveModes(gpu, __func__, "gsp", out, usual);
}
int nvmlDeviceGetGspFirmwareVersion(Device gpu, char* out) {
  return GiveText(gpu, __func__, "gsp_version", out, 64);
}
int nvmlDeviceGetNumaNodeId(Device gpu, unsigned* out) {
  return Give(gpu, __func__, "memory_node", out);
}
int nvmlSystemGetProcessName(unsigned pid, char* out, unsigned size) {
  return GiveText(nullptr, __func__, "name_of_" + std::to_string(pid), out, size);
}
int nvmlDeviceGetComputeRunningProcesses_v3(Device gpu, unsigned* count, nvml::Process* out) {
  const int result = GiveProcesses(gpu, __func__, "processes", count, out);
  // Early R535 gave each entry 8 bytes more.
  for (unsigned i = *count; result == 0 && fake::Text("", "wide_process_entries") && i-- > 0;)
    std::memmove(reinterpret_cast<char*>(out) + (size_t{32} * i), out + i, sizeof *out);
  return result;
}
int nvmlDeviceGetComputeRunningProcesses_v2(Device gpu, unsigned* count, nvml::Process* out) {
  return GiveProcesses(gpu, __func__, "processes", count, out);
}
int nvmlDeviceGetGraphicsRunningProcesses_v3(Device gpu, unsigned* count, nvml::Process* out) {
  return GiveProcesses(gpu, __func__, "graphics_processes", count, out);
}
int nvmlDeviceGetGraphicsRunningProcesses_v2(Device gpu, unsigned* count, nvml::Process* out) {
  return GiveProcesses(gpu, __func__, "graphics_processes", count, out);
}
int nvmlDeviceGetMPSComputeRunningProcesses_v3(Device gpu, unsigned* count, nvml::Process* out) {
  return GiveProcesses(gpu, __func__, "mps_processes", count, out);
}
int nvmlDeviceGetMPSComputeRunningProcesses_v2(Device gpu, unsigned* count, nvml::Process* out) {
  return GiveProcesses(gpu, __func__, "mps_processes", count, out);
}
}
// NOLINTEND(readability-identifier-naming)
