#include "probe/nvidia/xid_log.h"

#include "model/fields.h"
#include "model/inventory.h"
#include "model/pci_address.h"
#include "probe/base/pool.h"

namespace lsxpu {
namespace {

struct XidReport {
  PciAddress card;
  uint32_t code;
  // The line in words, which may stand beside the Xid.
  bool repeats = false;
};

// "NVRM: Xid (PCI:0000:5d:00 GPU-I:05): 119, pid=4711, ...". Old drivers leave out "PCI:".
std::optional<XidReport> ParseXidReport(std::string_view text) {
  constexpr uint32_t kFallenOffTheBus = 79;
  if (ConsumePrefix(text, "NVRM: Xid (")) {
    ConsumePrefix(text, "PCI:");
    const size_t close = text.find("): ");
    if (close == std::string_view::npos) return std::nullopt;
    const auto card = PciAddress::Parse(text.substr(0, text.find_first_of(" )")));
    const auto code = ParseInteger<uint32_t>(Trim(Split(text.substr(close + 3), ',').front()));
    return card && code ? std::optional(XidReport{*card, *code}) : std::nullopt;
  }
  if (!text.starts_with("NVRM: ") || !Contains(text, "fallen off the bus")) return std::nullopt;
  for (std::string_view word : Words(text)) {
    word = word.substr(0, word.find('\\'));
    if (word.ends_with(':')) word.remove_suffix(1);
    if (const auto card = PciAddress::Parse(word)) return XidReport{*card, kFallenOffTheBus, true};
  }
  return std::nullopt;
}

}  // namespace

XidsByCard ParseXids(std::string_view log, std::optional<uint64_t> uptime_seconds) {
  // Any program may write to the log, but only with a facility, which adds at least this.
  constexpr unsigned kFirstUserPriority = 8;
  XidsByCard cards;
  // "priority,sequence,microseconds,flags;text".
  for (const std::string_view record : Split(log, '\n')) {
    const size_t start = record.find(';');
    const auto report = ParseXidReport(record.substr(start + 1));
    const auto head =
        report ? Split(record.substr(0, start), ',') : std::vector<std::string_view>();
    if (!report || head.size() < 3 ||
        ParseInteger<unsigned>(head[0]).value_or(kFirstUserPriority) >= kFirstUserPriority)
      continue;
    v1::Xid& xid = cards[report->card.ToString()][report->code];
    xid.set_code(report->code);
    xid.set_count(report->repeats ? std::max(xid.count(), 1U) : xid.count() + 1);
    if (Contains(record, " Nonfatal") || Contains(record, " Fatal"))
      xid.set_fatal(xid.fatal() || Contains(record, " Fatal"));
    const auto microseconds = ParseInteger<uint64_t>(head[2]);
    if (microseconds && uptime_seconds && *uptime_seconds >= *microseconds / 1'000'000)
      xid.set_age(*uptime_seconds - *microseconds / 1'000'000);
  }
  return cards;
}

void ProbeXids(const SysDir& root, Reporter& reporter) {
  const auto log = root.Records("dev/kmsg");
  const bool out_of_reach = !log.failed() || log.gap().error == EPERM || log.gap().error == EACCES;
  if (!log) {
    MarkGap(*reporter.findings().mutable_common(), field::kNumXids,
            out_of_reach
                ? Gap{Known::kNotRead, "reading the kernel log needs /dev/kmsg and CAP_SYSLOG"}
                : log.gap());
    return;
  }
  reporter.findings().mutable_common()->set_num_xids(0);
  const auto uptime =
      ParseInteger<uint64_t>(Split(root.Line("proc/uptime").ValueOr(""), '.').front());
  for (const auto& [address, xids] : ParseXids(*log, uptime)) {
    v1::Device& card = *reporter.findings().add_sightings()->mutable_device();
    card.set_pci_bus_id(address);
    for (const auto& [code, xid] : xids) {
      *card.add_xids() = xid;
      card.set_num_xids(card.num_xids() + xid.count());
    }
  }
}

void AddXids(const Findings& log, v1::Device& card) {
  // The log gives no function number.
  const auto slot = [](const v1::Device& device) {
    return device.pci_bus_id().substr(0, device.pci_bus_id().find('.'));
  };
  if (log.outcome() == v1::OUTCOME_SKIPPED) return;
  if (IsFailure(log.outcome())) {
    MarkGap(card, field::kNumXids, GapOfProbe("nvidia-log", log));
  } else if (!card.has_pci_bus_id() && !log.sightings().empty()) {
    MarkGap(card, field::kNumXids,
            {Known::kFailed, "the log has Xids, and the card's address is not known"});
  } else {
    card.MergeFrom(log.common());
  }
  for (const Sighting& sighting : log.sightings()) {
    if (slot(sighting.device()) != slot(card)) continue;
    field::kXids.copy(sighting.device(), card);
    field::kNumXids.copy(sighting.device(), card);
  }
}

}  // namespace lsxpu
