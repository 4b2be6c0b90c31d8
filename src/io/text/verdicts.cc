#include "io/text/verdicts.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <tuple>

#include "io/text/fold.h"
#include "model/strings.h"

namespace lsxpu {
namespace {

constexpr size_t kLabelWidth = 6;

std::string Labelled(v1::Severity severity, const std::string& text, const TextStyle& style) {
  constexpr auto kLabels =
      std::to_array<std::pair<std::string_view, Tone>>({{"", Tone::kPlain},
                                                        {"ok", Tone::kGood},
                                                        {"skip", Tone::kFaint},
                                                        {"info", Tone::kPlain},
                                                        {"WARN", Tone::kCaution},
                                                        {"UNKNOWN", Tone::kCaution},
                                                        {"FAIL", Tone::kBad}});
  const auto& [label, tone] = kLabels.at(severity);
  const size_t width = std::max(kLabelWidth, label.size() + 2);
  return style.Wrap(style.Paint(label, tone) + std::string(width - label.size(), ' '), width, text,
                    kLabelWidth);
}

std::string SubjectOf(const std::string& host, const std::string& device, bool fleet) {
  const std::string subject(Trim((fleet ? host : "") + " " + device));
  return subject.empty() ? "" : subject + ": ";
}

// "usable; passed ecc, pcie_link; skipped fabric", for the findings that need no words.
std::string RoutineSummary(const std::vector<const v1::Finding*>& findings) {
  std::vector<std::string> parts;
  std::vector<std::string> passed;
  std::vector<std::string> skipped;
  for (const v1::Finding* finding : findings) {
    if (finding->id() == "usable" || !finding->has_device()) {
      parts.push_back(finding->message());
    } else {
      (finding->severity() == v1::SEVERITY_OK ? passed : skipped).push_back(finding->id());
    }
  }
  if (!passed.empty()) parts.push_back("passed " + Join(passed, ", "));
  if (!skipped.empty()) parts.push_back("skipped " + Join(skipped, ", "));
  return Join(parts, "; ");
}

// The findings that passed or were skipped, as one for each device.
std::vector<v1::Finding> CondenseRoutine(const std::vector<v1::Finding>& findings) {
  std::vector<std::vector<const v1::Finding*>> by_device;
  for (const v1::Finding& finding : findings) {
    if (finding.severity() > v1::SEVERITY_SKIPPED) continue;
    if (by_device.empty() || by_device.back()[0]->device() != finding.device())
      by_device.emplace_back();
    by_device.back().push_back(&finding);
  }
  std::vector<v1::Finding> condensed;
  for (const auto& group : by_device) {
    v1::Finding& summary = condensed.emplace_back();
    summary.set_device(group[0]->device());
    summary.set_message(RoutineSummary(group));
    summary.set_severity(summary.message().starts_with("skipped") ? v1::SEVERITY_SKIPPED
                                                                  : v1::SEVERITY_OK);
  }
  return condensed;
}

}  // namespace

void HostTally::Add(Truth truth) {
  if (truth == Truth::kTrue) ++passed;
  if (truth == Truth::kFalse) ++failed;
  if (truth == Truth::kUnknown) ++unknown;
}

Truth HostTally::Overall() const {
  if (failed > 0) return Truth::kFalse;
  return unknown > 0 ? Truth::kUnknown : Truth::kTrue;
}

std::string HostTally::Summary() const {
  std::string text =
      fmt::format("{} of {} pass", passed, Counted(passed + failed + unknown, "host"));
  if (failed > 0) text += fmt::format(", {} {}", failed, failed == 1 ? "fails" : "fail");
  if (unknown > 0) text += fmt::format(", {} unknown", unknown);
  return text;
}

std::string HostText(const std::vector<v1::CheckResult>& results, bool fleet,
                     const TextStyle& style) {
  std::string text;
  for (const v1::CheckResult& result : results) {
    const bool passed = result.verdict() == v1::VERDICT_PASS;
    if (passed && fleet) continue;
    text += Labelled(SeverityOf(result.verdict()),
                     SubjectOf(result.host(), "", fleet) + result.requirement(), style);
    if (!passed) text += style.Indent(kLabelWidth, "found " + result.found());
    for (const std::string& note : result.notes()) text += style.Indent(kLabelWidth, note);
  }
  return text;
}

std::string HostText(const std::vector<v1::Finding>& findings, bool fleet, const TextStyle& style) {
  std::vector<v1::Finding> shown = fleet ? std::vector<v1::Finding>() : CondenseRoutine(findings);
  for (const v1::Finding& finding : findings) {
    if (finding.severity() >= (fleet ? v1::SEVERITY_WARNING : v1::SEVERITY_INFO))
      shown.push_back(finding);
  }
  auto lines = Fold(shown, [](const v1::Finding& finding) {
    return std::tuple(finding.severity(), finding.message(), finding.remedy());
  });
  // The worst comes last, where the eye lands.
  std::ranges::stable_sort(lines, {}, [](const auto& line) { return line.front()->severity(); });
  std::string text;
  for (const auto& same : lines) {
    const v1::Finding* finding = same.front();
    std::string line = SubjectOf(finding->host(), DevicesOf(same), fleet) + finding->message();
    if (finding->has_id()) {
      line +=
          " [" + finding->id() + (finding->has_layer() ? ", layer " + finding->layer() : "") + "]";
    }
    text += Labelled(finding->severity(), line, style);
    if (finding->has_remedy()) text += style.Indent(kLabelWidth, "remedy: " + finding->remedy());
  }
  return text;
}

std::string HostText(const std::vector<v1::Coverage>& results, bool fleet, const TextStyle& style) {
  std::string text;
  for (const v1::Coverage& result : results) {
    const bool passed = result.verdict() == v1::VERDICT_PASS;
    if (passed && fleet) continue;
    std::string summary = result.verdict() == v1::VERDICT_FAIL ? "not covered" : "could not tell";
    if (passed)
      summary = fmt::format("covered by {} {}", result.entries(),
                            result.entries() == 1 ? "entry" : "entries");
    text += Labelled(SeverityOf(result.verdict()),
                     SubjectOf(result.host(), result.device(), fleet) + summary, style);
    for (const std::string& mismatch : result.mismatches())
      text += style.Indent(kLabelWidth, mismatch);
    for (const std::string& note : result.notes()) text += style.Indent(kLabelWidth, note);
  }
  return text;
}

}  // namespace lsxpu
