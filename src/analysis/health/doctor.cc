#include "analysis/health/doctor.h"

#include <algorithm>
#include <optional>
#include <set>

#include "analysis/health/card_health.h"
#include "analysis/health/finding.h"
#include "analysis/health/remedies.h"
#include "model/reading.h"
#include "query/judge.h"

namespace lsxpu {
namespace {

// The same cause can be a choice on one host and the whole trouble on another.
v1::Severity SeverityInContext(const v1::Device& device, const v1::Host& host, v1::Severity usual) {
  const auto any_of_kind = [&](const auto& predicate) {
    return std::ranges::any_of(host.devices(), [&](const v1::Device& other) {
      return KindOf(other) == KindOf(device) && predicate(other);
    });
  };
  // A container is given the GPUs that it needs, and seldom the one inside the processor.
  const bool left_out = device.state_cause() == v1::CAUSE_NOT_GRANTED ||
                        (device.integrated() && device.state() == v1::STATE_DENIED);
  if (left_out && std::ranges::any_of(host.devices(), [](const v1::Device& other) {
        return IsGpu(other) && DriverWorks(other);
      }))
    return v1::SEVERITY_INFO;
  switch (device.state_cause()) {
    case v1::CAUSE_RDMA_PORT:
      return device.port_state() == v1::PORT_STATE_DOWN ? usual : v1::SEVERITY_WARNING;
    case v1::CAUSE_OTHER_KERNEL_DRIVER:
      return device.kernel_driver().starts_with("vfio") && any_of_kind(DriverWorks)
                 ? v1::SEVERITY_WARNING
                 : usual;
    case v1::CAUSE_MASKED:
      return any_of_kind([](const v1::Device& other) { return other.has_ordinal(); })
                 ? usual
                 : v1::SEVERITY_WARNING;
    case v1::CAUSE_MIG_PARENT: {
      const auto is_slice = [&](const v1::Device& other) {
        return IsSlice(other) && other.pci_bus_id() == device.pci_bus_id();
      };
      return any_of_kind(is_slice) ? usual : v1::SEVERITY_WARNING;
    }
    default:
      return IsUsable(device) == Truth::kUnknown ? v1::SEVERITY_UNKNOWN : usual;
  }
}

v1::Finding JudgeState(const v1::Device& device, const v1::Host& host) {
  if (device.state() == v1::STATE_USABLE) return MakeFinding("usable", v1::SEVERITY_OK, "usable");
  Prescription prescription = PrescriptionFor(device.state_cause(), KindOf(device));
  if (device.port_state() == v1::PORT_STATE_DOWN)
    prescription.remedy = "If it is meant to be up, check its cable and the port of the switch.";
  if (prescription.cause == v1::CAUSE_RECOVERY_REQUIRED)
    prescription.remedy = RecoveryRemedy(device.recovery_action());
  const std::string id = NameOf(device.state_cause());
  // A snapshot may give a state without its cause.
  const bool harmless = DriverWorks(device) || device.state() == v1::STATE_UNSUPPORTED;
  const v1::Severity usual = id.empty() && harmless ? v1::SEVERITY_INFO : prescription.severity;
  v1::Finding finding =
      MakeFinding(id.empty() ? "not_usable" : id, SeverityInContext(device, host, usual),
                  DescribeState(device), FillRemedy(prescription.remedy, device));
  if (!prescription.layer.empty()) finding.set_layer(std::string(prescription.layer));
  return finding;
}

// A probe's end is a finding of its own only where no device's state tells of it.
std::optional<v1::Finding> JudgeProbe(const v1::ProbeReport& probe, const v1::Host& host) {
  if (probe.outcome() == v1::OUTCOME_OK || probe.outcome() == v1::OUTCOME_SKIPPED)
    return std::nullopt;
  const std::string message = probe.probe() + " probe: " + probe.message();
  if (IsFailure(probe.outcome())) {
    return MakeFinding("probe_failed", v1::SEVERITY_UNKNOWN, message,
                       std::string(PrescriptionFor(v1::CAUSE_PROBE_FAILED, v1::KIND_OTHER).remedy));
  }
  const bool error = probe.outcome() == v1::OUTCOME_ERROR;
  bool any_card = false;
  for (const v1::Device& device : host.devices()) {
    if (!KindsOf(probe).Has(KindOf(device))) continue;
    any_card = true;
    if (device.state() != v1::STATE_USABLE) continue;
    // Jetson has no such library to miss.
    const v1::Severity missing = device.integrated() ? v1::SEVERITY_INFO : v1::SEVERITY_WARNING;
    return MakeFinding("health_unread", error ? v1::SEVERITY_UNKNOWN : missing, message,
                       std::string(VendorOf(device).health_remedy));
  }
  if (any_card) return std::nullopt;
  if (!error) return MakeFinding("driver_absent", v1::SEVERITY_INFO, message);
  return MakeFinding("driver_error", v1::SEVERITY_FAILURE, message,
                     "Look in dmesg for driver errors; after an upgrade, reboot.");
}

// That nothing drives a device is a fault only if someone wants it.
void SoftenUnlessNamed(const v1::Device& device, const Named& named, v1::Finding& state) {
  const bool unwanted = IsBystander(device) || device.state() == v1::STATE_UNSUPPORTED;
  if (unwanted && device.state() != v1::STATE_BROKEN && !named.Has(device))
    state.set_severity(std::min(state.severity(), v1::SEVERITY_INFO));
}

void AddDeviceFindings(const v1::Host& host, const Devices& devices, const Named& named,
                       std::vector<v1::Finding>& findings) {
  CardHealth health(host);
  std::set<std::string_view> judged_cards;
  for (const v1::Device* device : devices) {
    const size_t first = findings.size();
    SoftenUnlessNamed(*device, named, findings.emplace_back(JudgeState(*device, host)));
    if (judged_cards.insert(CardOf(*device)).second)
      std::ranges::copy(health.Of(*device).findings, std::back_inserter(findings));
    for (size_t i = first; i < findings.size(); ++i) findings[i].set_device(device->name());
  }
}

void AddHostFindings(const v1::Host& host, Kinds kinds, std::vector<v1::Finding>& findings) {
  for (const v1::ProbeReport& probe : host.probes()) {
    if (!KindsOf(probe).Meets(kinds)) continue;
    if (auto finding = JudgeProbe(probe, host)) findings.push_back(std::move(*finding));
  }
  for (const v1::Notice& notice : host.notices()) {
    if (!kinds.Meets(KindsOfType(notice.kind()))) continue;
    findings.push_back(
        MakeFinding(notice.id(), notice.suspect() ? v1::SEVERITY_WARNING : v1::SEVERITY_INFO,
                    notice.message(), notice.suspect() ? "Correct or unset the variable." : ""));
  }
}

// Why a device without a failure is still not known to be healthy.
std::optional<Gap> DoubtAboutHealth(const v1::Device& device, const CardHealth::Result& health,
                                    const v1::Host& host) {
  if (IsUsable(device) == Truth::kUnknown)
    return Gap{Known::kFailed, "its state is " + DescribeState(device)};
  for (const v1::Finding& finding : health.findings) {
    if (finding.severity() == v1::SEVERITY_UNKNOWN) return Gap{Known::kFailed, finding.message()};
  }
  for (const v1::ProbeReport& probe : host.probes()) {
    if (probe.outcome() == v1::OUTCOME_UNAVAILABLE && KindsOf(probe).Has(KindOf(device)))
      return Gap{Known::kNotRead, "the library of the " + probe.probe() + " probe is missing"};
  }
  if (!health.any_reading || !DriverWorks(device))
    return Gap{Known::kNotRead, "no health reading was made"};
  return std::nullopt;
}

}  // namespace

Doctor::Doctor(const std::vector<std::string>& selectors,
               const std::vector<std::string>& conditions)
    : selection_(selectors, conditions, Selection::Reach::kPortsToo),
      narrowed_(!selectors.empty() || !conditions.empty()) {
  selection_.Narrow("not cpu");
}

Needs Doctor::needs() const {
  Needs needs = selection_.needs();
  for (const HealthCheck& check : AllHealthChecks()) needs.topics |= TopicsOf(check.fields);
  return needs;
}

std::vector<v1::Finding> Doctor::Examine(const v1::Host& host) const {
  const Selected selected = selection_.Apply(host);
  std::vector<v1::Finding> findings;
  AddDeviceFindings(host, selected.devices, selection_.named(), findings);
  AddHostFindings(host, selection_.needs().kinds, findings);
  // A broken GPU has no ordinal, so `doctor cuda:0` must not pass for want of a patient.
  const Judgement judgement = Judge(selected, {.at_least_one = narrowed_});
  if (judgement.truth == Truth::kFalse) {
    findings.push_back(MakeFinding("nothing_selected", v1::SEVERITY_FAILURE, judgement.reason,
                                   "Run doctor without a selection to see every GPU."));
  } else if (judgement.truth == Truth::kUnknown &&
             (!selected.doubts.empty() || IsHealthy(findings) == Truth::kTrue)) {
    findings.push_back(MakeFinding("open_selection", v1::SEVERITY_UNKNOWN,
                                   "not known whether all were examined: " + judgement.reason));
  } else if (!narrowed_ &&
             std::ranges::all_of(selected.devices,
                                 [](const v1::Device* device) { return IsPort(*device); }) &&
             IsHealthy(findings) == Truth::kTrue) {
    findings.push_back(MakeFinding("no_gpu", v1::SEVERITY_OK, "no GPU to examine"));
  }
  for (v1::Finding& finding : findings) finding.set_host(host.name());
  return findings;
}

Truth IsHealthy(const std::vector<v1::Finding>& findings, v1::Severity fail_on) {
  Truth healthy = Truth::kTrue;
  for (const v1::Finding& finding : findings) {
    if (finding.severity() == v1::SEVERITY_UNKNOWN) {
      healthy = Truth::kUnknown;
    } else if (finding.severity() >= fail_on) {
      return Truth::kFalse;
    }
  }
  return healthy;
}

void DeriveHealthy(v1::Host& host) {
  CardHealth cards(host);
  for (v1::Device& device : *host.mutable_devices()) {
    if (IsCpu(device)) continue;
    ClearReading(field::kHealthy, device);
    const CardHealth::Result& health = cards.Of(device);
    v1::Finding state = JudgeState(device, host);
    SoftenUnlessNamed(device, {}, state);
    if (device.state() == v1::STATE_BROKEN || state.severity() == v1::SEVERITY_FAILURE ||
        IsHealthy(health.findings) == Truth::kFalse) {
      device.set_healthy(false);
    } else if (const auto gap = DoubtAboutHealth(device, health, host)) {
      MarkGap(device, field::kHealthy, *gap);
    } else {
      device.set_healthy(true);
    }
  }
}

}  // namespace lsxpu
