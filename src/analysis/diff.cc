#include "analysis/diff.h"

#include <algorithm>

#include "analysis/likeness.h"
#include "model/inventory.h"
#include "model/strings.h"

namespace lsxpu {
namespace {

struct DevicePair {
  const v1::Device* before;
  const v1::Device* after;
};

std::string Introduce(const v1::Device& device) {
  std::string text = device.has_model() ? device.model() : "a device";
  if (device.has_uuid()) text += " " + device.uuid();
  return device.has_pci_bus_id() ? text + " at " + device.pci_bus_id() : text;
}

class Differ {
 public:
  Differ(const v1::Host& before, const v1::Host& after) : before_(before), after_(after) {
    for (const v1::Device& device : before.devices()) gone_.push_back(&device);
    for (const v1::Device& device : after.devices()) new_.push_back(&device);
  }

  std::vector<v1::Change> Run() {
    for (const Field& field : Catalogue::OfHost().fields()) {
      if (field.info->class_() == v1::FieldInfo::VOLATILE) continue;
      CompareValues(nullptr, field, ValueOf(field, before_), ValueOf(field, after_), false);
    }
    // The partitions of an AMD card share a UUID, and a lost card no longer tells its own.
    Match([](const v1::Device& a, const v1::Device& b) {
      return a.has_uuid() && a.uuid() == b.uuid() && PlaceOf(a) == PlaceOf(b);
    });
    Match([](const v1::Device& a, const v1::Device& b) {
      return a.has_uuid() && a.uuid() == b.uuid() && a.partition() == b.partition();
    });
    Match([](const v1::Device& a, const v1::Device& b) { return PlaceOf(a) == PlaceOf(b); });

    for (const v1::Device* device : gone_) {
      const bool unseen = FindBlindSpot(after_, {device->type()}) != nullptr;
      Add(device, unseen ? v1::CHANGE_KIND_UNKNOWN : v1::CHANGE_KIND_REMOVED,
          (unseen ? "not seen, but a probe failed: " : "gone: ") + Introduce(*device));
    }
    for (const v1::Device* device : new_) {
      const bool unseen = FindBlindSpot(before_, {device->type()}) != nullptr;
      Add(device, unseen ? v1::CHANGE_KIND_UNKNOWN : v1::CHANGE_KIND_ADDED,
          (unseen ? "not in the baseline, where a probe failed: " : "new: ") + Introduce(*device));
    }
    std::ranges::sort(pairs_, {}, [&](const DevicePair& pair) { return PositionAfter(pair); });
    for (const DevicePair& pair : pairs_) CompareDevices(*pair.before, *pair.after);
    for (auto a = pairs_.begin(); a != pairs_.end(); ++a) {
      for (auto b = a + 1; b != pairs_.end(); ++b) CompareLinks(*a, *b);
    }
    return std::move(changes_);
  }

 private:
  std::ptrdiff_t PositionAfter(const DevicePair& pair) const {
    const auto& devices = after_.devices();
    return std::find(devices.pointer_begin(), devices.pointer_end(), pair.after) -
           devices.pointer_begin();
  }

  template <typename Same>
  void Match(const Same& same) {
    std::erase_if(gone_, [&](const v1::Device* before) {
      const auto after =
          std::ranges::find_if(new_, [&](const v1::Device* d) { return same(*before, *d); });
      if (after == new_.end()) return false;
      pairs_.push_back({before, *after});
      new_.erase(after);
      return true;
    });
  }

  bool FullyProbed(Kinds kinds) const {
    return !HasFailedProbe(before_, kinds) && !HasFailedProbe(after_, kinds);
  }

  v1::Change& Add(const v1::Device* device, v1::ChangeKind kind, const std::string& message) {
    v1::Change& change = changes_.emplace_back();
    change.set_host(after_.name());
    if (device != nullptr) change.set_device(device->name());
    change.set_kind(kind);
    change.set_message(message);
    return change;
  }

  // With `definite`, an absent value means "none". Otherwise it is unknown: a fact that only the
  // newer side has is no change, or each release that adds a field would void every baseline.
  void CompareValues(const v1::Device* device, const Field& field, const Value& before,
                     const Value& after, bool definite) {
    if (before == after || (IsAbsent(before) && !definite)) return;
    const bool unknown = IsAbsent(after) && !definite;
    const std::string absence = unknown ? "unknown" : "none";
    const auto show = [&](const Value& value, const Value& other) {
      return IsAbsent(value) ? absence : FormatHumanApart(field, value, other);
    };
    const std::string how = DescribeListChange(before, after)
                                .value_or(show(before, after) + " -> " + show(after, before));
    v1::Change& change = Add(device, unknown ? v1::CHANGE_KIND_UNKNOWN : v1::CHANGE_KIND_CHANGED,
                             field.name + " " + how);
    change.set_field(field.name);
    if (!IsAbsent(before)) change.set_old_value(FormatBare(field, before));
    if (!IsAbsent(after)) change.set_new_value(FormatBare(field, after));
  }

  void CompareStates(const v1::Device& before, const v1::Device& after, const Field& field) {
    if (before.state() == after.state()) return;
    const std::string old_state = FormatBare(field, ValueOf(field, before));
    const bool known = IsUsable(before) != Truth::kUnknown && IsUsable(after) != Truth::kUnknown;
    v1::Change& change = Add(&after, known ? v1::CHANGE_KIND_CHANGED : v1::CHANGE_KIND_UNKNOWN,
                             "state " + old_state + " -> " + DescribeState(after));
    change.set_field(field.name);
    change.set_old_value(old_state);
    change.set_new_value(FormatBare(field, ValueOf(field, after)));
  }

  void CompareField(const v1::Device& before, const v1::Device& after, const Field& field) {
    const Value old_value = ValueOf(field, before);
    const Value new_value = ValueOf(field, after);
    if (old_value == new_value) return;
    // Without its driver a card goes by its name in the PCI database.
    if (field.name == "model" && DriverWorks(before) != DriverWorks(after)) return;
    if (IsAbsent(old_value) || IsAbsent(new_value)) {
      // What a device no longer tells follows from its state.
      if (before.state() != after.state()) return;
    } else if (IsHostRam(field, after) &&
               IsSameRam(std::get<double>(old_value), std::get<double>(new_value))) {
      return;
    }
    // A library that was looked for and not found is not installed.
    const bool definite = field.key.empty()
                              ? IsKnownToLack(field, before) && IsKnownToLack(field, after)
                              : FullyProbed({after.type()});
    CompareValues(&after, field, old_value, new_value, definite);
  }

  void CompareDevices(const v1::Device& before, const v1::Device& after) {
    const bool replaced = before.has_uuid() && after.has_uuid() && before.uuid() != after.uuid();
    if (replaced) {
      v1::Change& change = Add(&after, v1::CHANGE_KIND_REPLACED,
                               "replaced: " + Introduce(before) + " -> " + Introduce(after));
      change.set_field("uuid");
      change.set_old_value(before.uuid());
      change.set_new_value(after.uuid());
    }
    for (const Field& field : Catalogue::OfDevice().fields()) {
      if (!IsComparedPerDevice(field) ||
          (replaced && field.info->class_() == v1::FieldInfo::IDENTITY))
        continue;
      field.name == "state" ? CompareStates(before, after, field)
                            : CompareField(before, after, field);
    }
  }

  void CompareLinks(const DevicePair& a, const DevicePair& b) {
    const v1::Link* before = FindLink(before_, *a.before, *b.before);
    if (before == nullptr || !before->has_type()) return;
    if (a.before->state() != a.after->state() || b.before->state() != b.after->state()) return;
    const v1::Link* after = FindLink(after_, *a.after, *b.after);
    const auto describe = [](const v1::Link* link) {
      if (link == nullptr) return std::string("none");
      if (!link->has_bandwidth()) return DescribeLink(*link);
      const auto rate = static_cast<double>(link->bandwidth());
      return DescribeLink(*link) + " (" + FormatQuantity(rate, v1::FieldInfo::KB_PER_SECOND) + ")";
    };
    if (describe(before) == describe(after)) return;
    v1::Change& change =
        Add(a.after, FullyProbed(Kinds::Gpus()) ? v1::CHANGE_KIND_CHANGED : v1::CHANGE_KIND_UNKNOWN,
            "link to " + b.after->name() + " " + describe(before) + " -> " + describe(after));
    change.set_field("link");
    change.set_old_value(describe(before));
    change.set_new_value(describe(after));
  }

  const v1::Host& before_;
  const v1::Host& after_;
  Devices gone_;
  Devices new_;
  std::vector<DevicePair> pairs_;
  std::vector<v1::Change> changes_;
};

}  // namespace

std::vector<v1::Change> Diff(const v1::Host* before, const v1::Host* after) {
  if (before != nullptr && after != nullptr) return Differ(*before, *after).Run();
  const v1::Host* only = before != nullptr ? before : after;
  if (only == nullptr) return {};
  v1::Change change;
  change.set_host(only->name());
  change.set_kind(only == before ? v1::CHANGE_KIND_REMOVED : v1::CHANGE_KIND_ADDED);
  change.set_message(only == before ? "the host is gone" : "the host is new");
  return {change};
}

Truth IsUnchanged(const std::vector<v1::Change>& changes) {
  Truth unchanged = Truth::kTrue;
  for (const v1::Change& change : changes) {
    unchanged =
        And(unchanged, change.kind() == v1::CHANGE_KIND_UNKNOWN ? Truth::kUnknown : Truth::kFalse);
  }
  return unchanged;
}

}  // namespace lsxpu
