// A libcuda.so.1 that answers from a data file. It reads CUDA_VISIBLE_DEVICES by itself, and not
// with the product's parser, so that tests set the two against each other.
#include <algorithm>
#include <sstream>

#include "cuda_devices.h"

namespace {

namespace cuda = lsxpu::cuda;
using fake::Scope;
using fake::ScopeOf;

std::string Environment(const char* name, const std::string& otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

std::vector<Scope> CardsInOrder() {
  std::vector<Scope> cards = fake::Children("", "gpus");
  std::erase_if(cards,
                [](const Scope& card) { return fake::Text(card, "absent_from_cuda").has_value(); });
  if (Environment("CUDA_DEVICE_ORDER", "") != "PCI_BUS_ID") {
    std::ranges::stable_sort(cards, std::greater(),
                             [](const Scope& card) { return fake::Number(card, "sms"); });
  }
  return cards;
}

std::vector<Scope> Named(const std::string& entry, const std::vector<Scope>& cards) {
  std::vector<Scope> named;
  for (size_t i = 0; i < cards.size(); ++i) {
    std::vector<Scope> family = fake::Children(cards[i], "slices");
    family.push_back(cards[i]);
    if (entry == std::to_string(i)) named.push_back(cards[i]);
    for (const Scope& scope : family) {
      if (entry.size() > 4 && fake::Text(scope, "uuid").value_or("").starts_with(entry))
        named.push_back(scope);
    }
  }
  return named;
}

std::vector<Scope> Enumerate() {
  const std::vector<Scope> cards = CardsInOrder();
  std::vector<Scope> chosen = cards;
  if (const std::string mask = Environment("CUDA_VISIBLE_DEVICES", "unset"); mask != "unset") {
    chosen.clear();
    std::istringstream entries(mask);
    for (std::string entry; std::getline(entries, entry, ',') && Named(entry, cards).size() == 1;) {
      const Scope scope = Named(entry, cards).front();
      if (std::ranges::count(chosen, scope) > 0) return {};
      chosen.push_back(scope);
    }
  }
  // As before R570, a process gets the first slice and nothing else.
  for (const Scope& scope : chosen) {
    if (fake::IsSlice(scope)) return {scope};
    if (fake::Number(scope, "slices") > 0U) return {scope + "0."};
  }
  return chosen;
}

const std::vector<Scope>& Visible() {
  static const std::vector<Scope> kVisible = Enumerate();
  return kVisible;
}

}  // namespace

const Scope& fake::ScopeOf(cuda::Device device) {
  return Visible().at(static_cast<size_t>(device));
}

// NOLINTBEGIN(readability-identifier-naming): NVIDIA chose the names.
extern "C" {

int cuInit(unsigned /*flags*/) {
  if (const int fault = fake::Fault("", __func__)) return fault;
  return Visible().empty() ? cuda::kNoDevice : cuda::kSuccess;
}

int cuDriverGetVersion(int* out) {
  *out = static_cast<int>(fake::Number("", "cuda_version").value_or(0));
  return fake::Fault("", __func__);
}

int cuDeviceGetCount(int* out) {
  *out = static_cast<int>(Visible().size());
  return cuda::kSuccess;
}

int cuDeviceGet(cuda::Device* out, int ordinal) {
  if (ordinal < 0 || ordinal >= std::ssize(Visible())) return cuda::kInvalidDevice;
  *out = ordinal;
  return fake::Fault(ScopeOf(ordinal), __func__);
}

int cuDeviceGetName(char* out, int size, cuda::Device gpu) {
  if (const int fault = fake::Fault(ScopeOf(gpu), __func__)) return fault;
  fake::CopyText(fake::Text(ScopeOf(gpu), "name").value_or(""), out, static_cast<size_t>(size));
  return cuda::kSuccess;
}

int cuDeviceGetPCIBusId(char* out, int size, cuda::Device gpu) {
  if (const int fault = fake::Fault(ScopeOf(gpu), __func__)) return fault;
  // CUDA writes four digits of the domain, where NVML writes eight.
  std::string address = fake::Text(ScopeOf(gpu), "pci").value_or("00000000:00:00.0");
  if (address.starts_with("0000")) address.erase(0, 4);
  fake::CopyText(address, out, static_cast<size_t>(size));
  return cuda::kSuccess;
}

int cuDeviceTotalMem_v2(size_t* out, cuda::Device gpu) {
  if (const int fault = fake::Fault(ScopeOf(gpu), __func__)) return fault;
  *out = fake::Number(ScopeOf(gpu), "cuda_bytes").value_or(0);
  return cuda::kSuccess;
}

int cuDeviceGetUuid_v2(cuda::Uuid* out, cuda::Device gpu) {
  if (const int fault = fake::Fault(ScopeOf(gpu), __func__)) return fault;
  std::string digits = fake::Text(ScopeOf(gpu), "uuid").value_or("");
  std::erase(digits, '-');
  if (digits.size() < 2 * out->size()) return cuda::kInvalidValue;
  digits.erase(0, digits.size() - 2 * out->size());
  for (size_t i = 0; i < out->size(); ++i)
    (*out)[i] = static_cast<unsigned char>(std::stoi(digits.substr(2 * i, 2), nullptr, 16));
  return cuda::kSuccess;
}

int cuDeviceGetAttribute(int* out, int attribute, cuda::Device gpu) {
  if (const int fault = fake::Fault(ScopeOf(gpu), __func__)) return fault;
  // By NVIDIA's numbers, and not by the product's names for them.
  const std::map<int, std::string> keys = {{1, "threads_per_block"},
                                           {8, "shared_per_block"},
                                           {10, "warp"},
                                           {13, "boost_mhz"},
                                           {16, "sms"},
                                           {18, "integrated"},
                                           {20, "compute_mode"},
                                           {32, "ecc"},
                                           {36, "memory_mhz"},
                                           {37, "bus_bits"},
                                           {38, "l2"},
                                           {39, "threads_per_sm"},
                                           {75, "cc_major"},
                                           {76, "cc_minor"},
                                           {81, "shared_per_sm"},
                                           {82, "registers_per_sm"},
                                           {106, "blocks_per_sm"},
                                           {133, "mps"}};
  const auto number =
      keys.contains(attribute) ? fake::Number(ScopeOf(gpu), keys.at(attribute)) : std::nullopt;
  if (!number) return cuda::kInvalidValue;
  *out = static_cast<int>(*number * (keys.at(attribute).ends_with("_mhz") ? 1000 : 1));
  return cuda::kSuccess;
}
}
// NOLINTEND(readability-identifier-naming)
