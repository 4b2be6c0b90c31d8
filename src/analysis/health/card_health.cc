#include "analysis/health/card_health.h"

#include <algorithm>
#include <iterator>

#include "analysis/health/finding.h"
#include "analysis/health/remedies.h"
#include "model/reading.h"

namespace lsxpu {
namespace {

std::string ProductOf(const v1::Device& card) {
  return card.has_pci_device_id() ? card.vendor_id() + card.pci_device_id() : card.model();
}

std::string WhySkipped(const Field& field, const v1::Device& card) {
  const Reading reading = Read(field, card);
  if (reading.how != Known::kNotRead) return "the card gives no such reading";
  return reading.reason.empty() ? "it was not read" : std::string(reading.reason);
}

void RunCheck(const HealthCheck& check, const Patient& patient, v1::Severity mildest,
              CardHealth::Result& result) {
  const v1::Device& card = patient.card;
  const Field& first = *check.fields.front();
  if (!(check.kinds & first.kinds).Has(KindOf(card))) return;
  bool any_known = false;
  const Field* failed = nullptr;
  for (const Field* field : check.fields) {
    const Reading reading = Read(*field, card);
    any_known = any_known || reading.known();
    if (reading.failed() && failed == nullptr) failed = field;
  }
  std::optional<Opinion> opinion = any_known ? check.judge(patient) : std::nullopt;
  if (opinion && opinion->severity <= v1::SEVERITY_SKIPPED &&
      (failed != nullptr || !Read(first, card).known()))
    opinion.reset();

  const auto add = [&](v1::Severity severity, const std::string& message,
                       std::string_view remedy = "") {
    // What a card without a working driver does not tell follows from its state.
    const bool fault =
        severity >= v1::SEVERITY_WARNING && severity != v1::SEVERITY_UNKNOWN && check.shows_health;
    if (severity == v1::SEVERITY_UNKNOWN && check.shows_health && DriverWorks(card))
      result.doubt = message;
    if (severity >= mildest && (fault || DriverWorks(card)))
      result.findings.push_back(
          MakeFinding(std::string(check.id), severity, message, FillRemedy(remedy, card)));
  };
  if (opinion) add(opinion->severity, opinion->message, opinion->remedy);
  if (opinion && opinion->severity != v1::SEVERITY_SKIPPED && check.shows_health)
    result.any_reading = true;
  if (failed != nullptr) add(v1::SEVERITY_UNKNOWN, DescribeGap(*failed, card));
  if (!opinion && failed == nullptr) add(v1::SEVERITY_SKIPPED, WhySkipped(first, card));
}

}  // namespace

const HealthChecks& AllHealthChecks() {
  static const HealthChecks kChecks = [] {
    HealthChecks checks;
    for (const auto& more :
         {MemoryChecks, LinkChecks, HeatChecks, DriverChecks, XidChecks, SettingChecks})
      std::ranges::move(more(), std::back_inserter(checks));
    return checks;
  }();
  return kChecks;
}

CardHealth::CardHealth(const v1::Host& host, v1::Severity mildest) : mildest_(mildest) {
  // A card comes before its slices.
  for (const v1::Device& device : host.devices()) {
    if (IsCpu(device) || cards_.contains(CardOf(device))) continue;
    Devices& like_cards = by_product_[ProductOf(device)];
    like_cards.push_back(&device);
    cards_[CardOf(device)] = {&device, &like_cards};
  }
}

const CardHealth::Result& CardHealth::Of(const v1::Device& device) {
  Card& card = cards_.at(CardOf(device));
  if (card.result) return *card.result;
  Result& result = card.result.emplace(Result());
  for (const HealthCheck& check : AllHealthChecks())
    RunCheck(check, {*card.device, *card.like_cards}, mildest_, result);
  return result;
}

}  // namespace lsxpu
