#include "analysis/outliers.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/likeness.h"
#include "model/inventory.h"
#include "model/strings.h"

namespace lsxpu {
namespace {

using ValueTally = std::map<Value, unsigned>;

unsigned TotalOf(const ValueTally& tally) {
  unsigned total = 0;
  for (const auto& [value, count] : tally) total += count;
  return total;
}

// What `a` has more of than `b`. With `only_new`, only the values that `b` lacks altogether.
ValueTally Surplus(const ValueTally& a, const ValueTally& b, bool only_new) {
  ValueTally surplus;
  for (const auto& [value, count] : a) {
    const unsigned other = b.contains(value) ? b.at(value) : 0;
    if (count > other && (!only_new || other == 0)) surplus[value] = count - other;
  }
  return surplus;
}

std::string ShowTally(const Field* field, const ValueTally& tally, const ValueTally& other) {
  List shown;
  for (const auto& [value, count] : tally) {
    if (IsAbsent(value)) {
      shown.emplace_back("absent");
    } else if (field == nullptr) {
      shown.push_back(std::get<std::string>(value));
    } else {
      shown.push_back(FormatHumanApart(*field, value, other.begin()->first));
    }
  }
  return Join(shown, " and ");
}

}  // namespace

double Outliers::CanonicalRam(double bytes) {
  for (const double known : ram_sizes_) {
    if (IsSameRam(known, bytes)) return known;
  }
  return ram_sizes_.emplace_back(bytes);
}

Outliers::Configuration Outliers::ConfigurationOf(const v1::Host& host) {
  Configuration configuration;
  const auto is_configuration = [](const Field& field) {
    return field.info->class_() == v1::FieldInfo::CONFIGURATION;
  };
  for (const Field& field : Catalogue::OfHost().fields()) {
    if (is_configuration(field)) ++configuration[{Subject::kHost, &field}][ValueOf(field, host)];
  }
  for (const Field& field : Catalogue::OfDevice().fields()) {
    if (!is_configuration(field) || !IsComparedPerDevice(field)) continue;
    for (const v1::Device& device : host.devices()) {
      if (!field.kinds.Has(device.type())) continue;
      Value value = ValueOf(field, device);
      // What a device no longer tells follows from its state.
      if (IsAbsent(value) && device.state() != v1::STATE_USABLE) continue;
      // Without its driver a card goes by its name in the PCI database.
      if (field.name == "model" && device.state() == v1::STATE_BROKEN) continue;
      if (!IsAbsent(value) && IsHostRam(field, device))
        value = CanonicalRam(std::get<double>(value));
      const Subject subject = device.type() == v1::DEVICE_TYPE_CPU ? Subject::kCpu : Subject::kGpu;
      ++configuration[{subject, &field}][std::move(value)];
    }
  }
  const auto gpus = std::ranges::count_if(host.devices(), IsGpu);
  ++configuration[{Subject::kGpuCount, nullptr}][std::to_string(gpus)];
  for (const v1::Link& link : host.links())
    ++configuration[{Subject::kLink, nullptr}][DescribeLink(link)];
  return configuration;
}

void Outliers::Add(const v1::Host& host) {
  if (HasFailedProbe(host, Kinds::All())) {
    unknown_hosts_.push_back(host.name());
    return;
  }
  std::vector<unsigned> ids;
  for (const Fact& fact : ConfigurationOf(host)) {
    const auto [entry, fresh] = fact_ids_.try_emplace(fact, facts_.size());
    if (fresh) facts_.push_back(&entry->first);
    ids.push_back(entry->second);
  }
  hosts_by_facts_[ids].push_back(host.name());
}

std::string Outliers::Summary(const Configuration& configuration) {
  List parts;
  const auto add = [&](Subject subject, const char* name, const std::string& label) {
    const Field& field = Catalogue::OfDevice().Get(name);
    const auto found = configuration.find({subject, &field});
    if (found == configuration.end()) return;
    for (const auto& [value, count] : found->second) {
      if (!IsAbsent(value))
        parts.push_back(fmt::format(fmt::runtime(label), FormatHuman(field, value), count));
    }
  };
  add(Subject::kCpu, "model", "{}");
  add(Subject::kCpu, "num_cores", "{} cores");
  add(Subject::kCpu, "memory_size", "{}");
  add(Subject::kGpu, "model", "{1} x {0}");
  add(Subject::kGpu, "driver_version", "driver {}");
  return Join(parts, ", ");
}

v1::HostGroup::Difference Outliers::Describe(const Fact& fact, const Tally& extra,
                                             const Tally& missing) {
  const auto& [subject, field] = fact.first;
  const std::string found = ShowTally(field, extra, missing);
  const std::string majority = ShowTally(field, missing, extra);
  v1::HostGroup::Difference difference;
  difference.set_found(found);
  difference.set_majority(majority);
  if (field == nullptr) {
    const bool links = subject == Subject::kLink;
    difference.set_field(links ? "links" : "count(gpu)");
    const std::string gpus = found + (found == "1" ? " GPU" : " GPUs");
    difference.set_message((links ? Counted(TotalOf(extra), "link") + " " + found : gpus) +
                           ", not " + majority);
    return difference;
  }
  const std::string device = subject == Subject::kCpu ? "cpu." : "gpu.";
  difference.set_field((subject == Subject::kHost ? "host." : device) + field->name);
  const std::string how = DescribeListChange(missing.begin()->first, extra.begin()->first)
                              .value_or(found + ", not " + majority);
  const bool some = TotalOf(extra) < TotalOf(fact.second);
  difference.set_message(fmt::format("{}{} {}{}", subject == Subject::kCpu ? "cpu " : "",
                                     ReplaceAll(field->name, "_version", ""), how,
                                     some ? ", on " + Counted(TotalOf(extra), "GPU") : ""));
  return difference;
}

void Outliers::AddDifferences(const Configuration& odd, const Configuration& usual,
                              v1::HostGroup& group) {
  const Topic count = {Subject::kGpuCount, nullptr};
  for (const Fact& fact : odd) {
    const auto other = usual.find(fact.first);
    if (other == usual.end()) continue;
    // With a GPU more or less, every tally is off. Only a value that is new says more.
    const Tally extra = Surplus(fact.second, other->second, odd.at(count) != usual.at(count));
    const Tally missing = Surplus(other->second, fact.second, false);
    if (!extra.empty())
      *group.add_differences() = Describe(fact, extra, missing.empty() ? other->second : missing);
  }
  if (!group.differences().empty()) return;
  v1::HostGroup::Difference& difference = *group.add_differences();
  difference.set_field("devices");
  difference.set_message("it has fewer links or accelerators, or fewer facts are known of them");
}

std::vector<v1::HostGroup> Outliers::Groups() const {
  std::vector<std::pair<List, const std::vector<unsigned>*>> ranked;
  for (const auto& [ids, hosts] : hosts_by_facts_)
    std::ranges::sort(ranked.emplace_back(hosts, &ids).first);
  std::ranges::sort(ranked, [](const auto& a, const auto& b) {
    return a.first.size() != b.first.size() ? a.first.size() > b.first.size() : a.first < b.first;
  });
  std::vector<v1::HostGroup> groups;
  Configuration usual;
  for (const auto& [hosts, ids] : ranked) {
    Configuration configuration;
    for (const unsigned id : *ids) configuration.insert(*facts_[id]);
    v1::HostGroup& group = groups.emplace_back();
    group.set_count(static_cast<uint32_t>(hosts.size()));
    group.set_majority(groups.size() == 1);
    group.set_summary(Summary(configuration));
    group.mutable_hosts()->Add(hosts.begin(), hosts.end());
    if (group.majority()) {
      usual = std::move(configuration);
    } else {
      AddDifferences(configuration, usual, group);
    }
  }
  if (unknown_hosts_.empty()) return groups;
  v1::HostGroup& unknown = groups.emplace_back();
  unknown.set_count(static_cast<uint32_t>(unknown_hosts_.size()));
  unknown.set_majority(false);
  unknown.set_unknown(true);
  unknown.mutable_hosts()->Add(unknown_hosts_.begin(), unknown_hosts_.end());
  std::ranges::sort(*unknown.mutable_hosts());
  return groups;
}

}  // namespace lsxpu
