#include "analysis/doctor.h"

#include <algorithm>
#include <set>

#include "analysis/finding.h"
#include "analysis/health.h"
#include "analysis/remedies.h"
#include "model/enum_names.h"

namespace lsxpu {
namespace {

// The same cause can be a choice on one host and the whole trouble on another.
v1::Severity SeverityInContext(const v1::Device& device, const v1::Host& host, v1::Severity usual) {
  const auto any_of_type = [&](const auto& predicate) {
    return std::ranges::any_of(host.devices(), [&](const v1::Device& other) {
      return other.type() == device.type() && predicate(other);
    });
  };
  switch (device.state_cause()) {
    case v1::CAUSE_NOT_GRANTED:
      return any_of_type(DriverWorks) ? v1::SEVERITY_INFO : usual;
    case v1::CAUSE_OTHER_KERNEL_DRIVER:
      return device.kernel_driver().starts_with("vfio") && any_of_type(DriverWorks)
                 ? v1::SEVERITY_WARNING
                 : usual;
    case v1::CAUSE_MASKED:
      return any_of_type([](const v1::Device& other) { return other.has_ordinal(); })
                 ? usual
                 : v1::SEVERITY_WARNING;
    case v1::CAUSE_MIG_PARENT: {
      const auto is_slice = [&](const v1::Device& other) {
        return IsMigSlice(other) && other.pci_bus_id() == device.pci_bus_id();
      };
      return any_of_type(is_slice) ? usual : v1::SEVERITY_WARNING;
    }
    default:
      return IsUsable(device) == Truth::kUnknown ? v1::SEVERITY_UNKNOWN : usual;
  }
}

v1::Finding JudgeState(const v1::Device& device, const v1::Host& host) {
  if (device.state() == v1::STATE_USABLE) return MakeFinding("usable", v1::SEVERITY_OK, "usable");
  const Prescription prescription = PrescriptionFor(device.state_cause());
  const std::string id = NameOf(device.state_cause());
  // A snapshot may give a state without its cause.
  const bool harmless = DriverWorks(device) || device.state() == v1::STATE_UNSUPPORTED;
  const v1::Severity usual = id.empty() && harmless ? v1::SEVERITY_INFO : prescription.severity;
  v1::Finding finding =
      MakeFinding(id.empty() ? "not_usable" : id, SeverityInContext(device, host, usual),
                  DescribeState(device), std::string(prescription.remedy));
  if (!prescription.layer.empty()) finding.set_layer(std::string(prescription.layer));
  return finding;
}

// A problem is a finding of its own only where no device's state tells of it.
std::optional<v1::Finding> JudgeProblem(const v1::Problem& problem, const v1::Host& host) {
  const std::string message = problem.probe() + " probe: " + problem.message();
  if (IsFailure(problem.outcome())) {
    return MakeFinding("probe_failed", v1::SEVERITY_UNKNOWN, message,
                       std::string(PrescriptionFor(v1::CAUSE_PROBE_FAILED).remedy));
  }
  const bool error = problem.outcome() == v1::OUTCOME_ERROR;
  bool any_card = false;
  for (const v1::Device& device : host.devices()) {
    if (device.type() != v1::DEVICE_TYPE_CUDA) continue;
    any_card = true;
    if (device.state() != v1::STATE_USABLE) continue;
    // Jetson has no NVML to miss.
    const v1::Severity missing = device.integrated() ? v1::SEVERITY_INFO : v1::SEVERITY_WARNING;
    return MakeFinding("health_unread", error ? v1::SEVERITY_UNKNOWN : missing, message,
                       "Install or mend the driver's libnvidia-ml.so.1, which reports health.");
  }
  if (any_card) return std::nullopt;
  if (!error) return MakeFinding("driver_absent", v1::SEVERITY_INFO, message);
  return MakeFinding("driver_error", v1::SEVERITY_FAILURE, message,
                     "Look in dmesg for driver errors; after an upgrade, reboot.");
}

}  // namespace

std::vector<v1::Finding> Examine(const v1::Host& host, const Devices& devices, Kinds kinds) {
  std::vector<v1::Finding> findings;
  // The partitions of a card share its health.
  std::set<std::string> judged_cards;
  for (const v1::Device* device : devices) {
    if (device->type() == v1::DEVICE_TYPE_CPU) continue;
    const size_t first = findings.size();
    findings.push_back(JudgeState(*device, host));
    if (judged_cards.insert(device->has_pci_bus_id() ? device->pci_bus_id() : device->name())
            .second) {
      for (v1::Finding& finding : JudgeHealth(*device)) {
        if (DriverWorks(*device) || finding.severity() > v1::SEVERITY_SKIPPED)
          findings.push_back(std::move(finding));
      }
    }
    for (size_t i = first; i < findings.size(); ++i) findings[i].set_device(device->name());
  }
  const bool any_device = !findings.empty();
  for (const v1::Problem& problem : ProblemsOf(host, kinds)) {
    if (auto finding = JudgeProblem(problem, host)) findings.push_back(std::move(*finding));
  }
  if (!any_device && IsHealthy(findings) == Truth::kTrue) {
    findings.push_back(MakeFinding("no_gpu", v1::SEVERITY_OK, "no GPU to examine"));
  }
  for (const v1::Notice& notice : host.notices()) {
    if (!kinds.Has(notice.kind())) continue;
    findings.push_back(
        MakeFinding(notice.id(), notice.suspect() ? v1::SEVERITY_WARNING : v1::SEVERITY_INFO,
                    notice.message(), notice.suspect() ? "Correct or unset the variable." : ""));
  }
  for (v1::Finding& finding : findings) finding.set_host(host.name());
  return findings;
}

Truth IsHealthy(const std::vector<v1::Finding>& findings) {
  Truth healthy = Truth::kTrue;
  for (const v1::Finding& finding : findings) {
    if (finding.severity() == v1::SEVERITY_FAILURE) return Truth::kFalse;
    if (finding.severity() == v1::SEVERITY_UNKNOWN) healthy = Truth::kUnknown;
  }
  return healthy;
}

}  // namespace lsxpu
