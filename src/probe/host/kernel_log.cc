#include "probe/host/kernel_log.h"

#include <algorithm>
#include <cerrno>

#include "model/fields.h"
#include "model/inventory.h"
#include "model/pci_address.h"
#include "model/strings.h"
#include "probe/host/log_patterns.h"
#include "probe/pci/pci.h"

namespace lsxpu {
namespace {

constexpr const char* kLogProbe = "kernel-log";

// Drivers write "0000:5d:00.0:" and "(PCI:0000:5d:00)".
std::optional<PciAddress> FirstAddressIn(std::string_view text) {
  constexpr const char* kOfAddress = "0123456789abcdefABCDEF:.";
  for (size_t at = text.find_first_of(kOfAddress); at != std::string_view::npos;) {
    const size_t end = std::min(text.find_first_not_of(kOfAddress, at), text.size());
    std::string_view run = text.substr(at, end - at);
    ConsumePrefix(run, ":");
    if (const auto address = PciAddress::Parse(run.substr(0, run.find_last_not_of(":.") + 1)))
      return address;
    at = text.find_first_of(kOfAddress, end);
  }
  return std::nullopt;
}

Fields CountsOf(v1::Kind kind) {
  Fields fields;
  for (const LogPattern& pattern : LogPatterns()) {
    if (pattern.kind == kind) fields.push_back(pattern.count);
  }
  return fields;
}

// The sightings are marked `offered` if the card is still on PCI.
void ProbeKernelLog(const SysDir& root, Reporter& reporter) {
  const auto log = root.Records("dev/kmsg");
  if (!log) {
    const bool out_of_reach =
        !log.failed() || log.gap().error == EPERM || log.gap().error == EACCES;
    MarkGap(*reporter.findings().mutable_host(), host_field::kNumMissingCards,
            out_of_reach
                ? Gap{Known::kNotRead, "reading the kernel log needs /dev/kmsg and CAP_SYSLOG"}
                : log.gap());
    return;
  }
  reporter.findings().mutable_host()->set_num_missing_cards(0);
  const auto uptime =
      ParseInteger<uint64_t>(Split(root.Line("proc/uptime").ValueOr(""), '.').front());
  for (auto& [address, card] : ParseKernelLog(*log, uptime)) {
    Sighting& seen = *reporter.findings().add_sightings();
    seen.set_offered(static_cast<bool>(PciDir(root, address)));
    *seen.mutable_device() = std::move(card);
  }
}

// An Xid gives no function number.
bool IsAbout(const v1::Device& logged, const v1::Device& device) {
  const auto place = [](const v1::Device& card) {
    const std::string_view address = card.pci_bus_id();
    return IsPort(card) ? address : address.substr(0, address.find('.'));
  };
  return KindOf(logged) == KindOf(device) && place(logged) == place(device);
}

void AddLogFacts(const Findings& log, v1::Device& device) {
  const Fields counts = CountsOf(KindOf(device));
  const auto is_of_kind = [&](const Sighting& seen) {
    return KindOf(seen.device()) == KindOf(device);
  };
  if (!device.has_pci_bus_id() && std::ranges::any_of(log.sightings(), is_of_kind)) {
    MarkGaps(device, counts,
             {Known::kFailed, "the log names cards, and this one's address is not known"});
    return;
  }
  for (const Field* count : counts) count->set(device, 0.0);
  for (const Sighting& seen : log.sightings()) {
    if (!IsAbout(seen.device(), device)) continue;
    v1::Device facts = seen.device();
    facts.clear_pci_bus_id();
    device.MergeFrom(facts);
  }
}

}  // namespace

std::map<std::string, v1::Device> ParseKernelLog(std::string_view log,
                                                 std::optional<uint64_t> uptime_seconds) {
  // Any program may write to the log, but only with a facility, which adds at least this.
  constexpr unsigned kFirstUserPriority = 8;
  std::map<std::string, v1::Device> cards;
  // "priority,sequence,microseconds,flags;text".
  for (const std::string_view record : Split(log, '\n')) {
    const size_t start = record.find(';');
    LogLine line = {record.substr(start + 1)};
    const auto pattern = std::ranges::find_if(LogPatterns(), [&](const LogPattern& one) {
      return line.text.starts_with(one.start) && Contains(line.text, one.words);
    });
    if (pattern == LogPatterns().end()) continue;
    const auto head = Split(record.substr(0, start), ',');
    const auto address = FirstAddressIn(line.text);
    if (!address || head.size() < 3 ||
        ParseInteger<unsigned>(head[0]).value_or(kFirstUserPriority) >= kFirstUserPriority)
      continue;
    const auto microseconds = ParseInteger<uint64_t>(head[2]);
    if (microseconds && uptime_seconds >= *microseconds / 1'000'000)
      line.age = *uptime_seconds - *microseconds / 1'000'000;

    v1::Device& card = cards[address->ToString()];
    if (!card.has_kind()) card = NewDevice(VendorOf(pattern->kind));
    card.set_pci_bus_id(address->ToString());
    if (pattern->note != nullptr) {
      pattern->note(line, card);
    } else {
      const Value before = pattern->count->get(card);
      pattern->count->set(card, IsAbsent(before) ? 1.0 : std::get<double>(before) + 1);
    }
  }
  for (auto& [address, card] : cards)
    std::sort(card.mutable_xids()->pointer_begin(), card.mutable_xids()->pointer_end(),
              [](const v1::Xid* a, const v1::Xid* b) { return a->code() < b->code(); });
  return cards;
}

KernelLog::KernelLog(ProbePool& pool) : probe_(pool.Add(kLogProbe, kinds())) {}

Kinds KernelLog::kinds() {
  return KindsWhere([](const Vendor& vendor) { return !CountsOf(vendor.kind).empty(); });
}

void KernelLog::Start() { probe_.Start(ProbeKernelLog); }

void KernelLog::AddTo(v1::Host& host) {
  if (!probe_.started()) return;
  Findings log = probe_.Wait(Probe::Role::kDescribes, host);
  if (IsFailure(log.outcome())) {
    log.clear_host();
    MarkGap(*log.mutable_host(), host_field::kNumMissingCards, GapOfProbe(kLogProbe, log));
  }
  host.MergeFrom(log.host());
  const Reading read = Read(host_field::kNumMissingCards, log.host());
  for (v1::Device& device : *host.mutable_devices()) {
    read.known() ? AddLogFacts(log, device)
                 : MarkGaps(device, CountsOf(KindOf(device)), {read.how, std::string(read.reason)});
  }
  if (!read.known()) return;
  for (const Sighting& seen : log.sightings()) {
    const auto is_it = [&](const v1::Device& device) { return IsAbout(seen.device(), device); };
    if (!seen.offered() && std::ranges::none_of(host.devices(), is_it))
      host.add_missing_cards(seen.device().pci_bus_id());
  }
  host.set_num_missing_cards(static_cast<uint32_t>(host.missing_cards_size()));
}

}  // namespace lsxpu
