#include "launch/usage.h"

#include <algorithm>

#include "model/units.h"

namespace lsxpu {
namespace {

const v1::Device* FindAtSamePlace(const v1::Device& gpu, const v1::Host& host) {
  const auto found = std::ranges::find(host.devices(), PlaceOf(gpu), PlaceOf);
  return found == host.devices().end() ? nullptr : &*found;
}

// The log also has the Xids from before the job. NVML's events have none of those.
void DropEarlierXids(const v1::Device& then, v1::Device& now) {
  auto& xids = *now.mutable_xids();
  for (v1::Xid& xid : xids) {
    const auto earlier = std::ranges::find(then.xids(), xid.code(), &v1::Xid::code);
    if (earlier != then.xids().end())
      xid.set_count(xid.count() - std::min(xid.count(), earlier->count()));
  }
  xids.erase(
      std::remove_if(xids.begin(), xids.end(), [](const v1::Xid& xid) { return xid.count() == 0; }),
      xids.end());
}

double Thousandth(double value) { return Round(value * 1e3) / 1e3; }

}  // namespace

Needs UsageTally::WholeNeeds() {
  return Doctor({}, {}).needs() |
         Needs{.topics = TopicsOf(SampledFields()) | field::kEnergy.topics};
}

const Fields& UsageTally::SampledFields() {
  static const Fields kFields = {&field::kMemoryUsed, &field::kUtilization, &field::kThrottled};
  return kFields;
}

UsageTally::UsageTally(const v1::Host& start, const Devices& gpus) : start_(start) {
  for (const v1::Device* gpu : gpus) cards_.push_back({gpu});
}

void UsageTally::AddSample(const v1::Host& host, double seconds) {
  const double span = seconds - std::exchange(sampled_, seconds);
  for (Card& card : cards_) {
    const v1::Device* found = FindAtSamePlace(*card.at_start, host);
    const v1::Device& now = found != nullptr ? *found : v1::Device::default_instance();
    const auto add = [](std::optional<double>& total, bool known, double amount) {
      total = total && known ? std::optional(*total + amount) : std::nullopt;
    };
    add(card.peak_memory, now.has_memory_used(),
        std::max(0.0, static_cast<double>(now.memory_used()) - card.peak_memory.value_or(0)));
    add(card.load_seconds, now.has_utilization(), now.utilization() * span);
    add(card.throttled_seconds, now.has_throttled(), now.throttled() ? span : 0);
  }
}

v1::UsageReport UsageTally::SoFar() const {
  v1::UsageReport report;
  for (const Card& card : cards_) {
    v1::DeviceUsage& usage = *report.add_devices();
    usage.set_name(card.at_start->name());
    if (card.at_start->has_uuid()) usage.set_uuid(card.at_start->uuid());
    usage.set_seconds(Thousandth(sampled_));
    if (sampled_ == 0) continue;
    if (card.peak_memory) usage.set_peak_memory_used(static_cast<uint64_t>(*card.peak_memory));
    if (card.load_seconds) usage.set_mean_utilization(Thousandth(*card.load_seconds / sampled_));
    if (card.throttled_seconds) usage.set_throttled_seconds(Thousandth(*card.throttled_seconds));
  }
  return report;
}

std::vector<v1::Finding> UsageTally::NewFindings(const v1::Host& end, double seconds) const {
  const Doctor doctor({}, {});
  const std::vector<v1::Finding> before = doctor.Examine(start_);
  std::vector<v1::Finding> findings;
  for (v1::Finding& finding : doctor.Examine(end, EarlierLook{start_, seconds})) {
    const auto device = std::ranges::find(end.devices(), finding.device(), &v1::Device::name);
    const auto card = std::ranges::find_if(cards_, [&](const Card& one) {
      return device != end.devices().end() && CardOf(*one.at_start) == CardOf(*device);
    });
    // The name that the job knew, which a lost card no longer has.
    if (card != cards_.end()) finding.set_device(card->at_start->name());
    const bool xid = finding.id() == "xid";
    const bool old = !xid && std::ranges::any_of(before, [&](const v1::Finding& earlier) {
      return earlier.device() == finding.device() && earlier.message() == finding.message();
    });
    if (!old && (card != cards_.end() || !finding.has_device()) &&
        finding.severity() >= (xid ? v1::SEVERITY_INFO : v1::SEVERITY_WARNING))
      findings.push_back(std::move(finding));
  }
  return findings;
}

v1::UsageReport UsageTally::Finish(v1::Host end, double seconds) const {
  v1::UsageReport report = SoFar();
  for (v1::Device& device : *end.mutable_devices()) {
    if (const v1::Device* then = FindAtSamePlace(device, start_)) DropEarlierXids(*then, device);
  }
  for (int i = 0; i < report.devices_size(); ++i) {
    const v1::Device& then = *cards_[static_cast<size_t>(i)].at_start;
    const v1::Device* now = FindAtSamePlace(then, end);
    if (now != nullptr && then.has_energy() && now->has_energy() && now->energy() >= then.energy())
      report.mutable_devices(i)->set_energy(Thousandth(now->energy() - then.energy()));
  }
  for (v1::Finding& finding : NewFindings(end, seconds))
    *report.add_findings() = std::move(finding);
  return report;
}

}  // namespace lsxpu
