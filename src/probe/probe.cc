#include "probe/probe.h"

#include <fmt/format.h>
#include <google/protobuf/util/time_util.h>
#include <sys/utsname.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <set>

#include "model/fields.h"
#include "model/inventory.h"
#include "model/printable.h"
#include "probe/accelerators/backend.h"
#include "probe/amd/backend.h"
#include "probe/base/plausible.h"
#include "probe/base/processes.h"
#include "probe/cpu/backend.h"
#include "probe/intel/backend.h"
#include "probe/nvidia/backend.h"
#include "probe/other/backend.h"
#include "probe/pci/bus.h"
#include "probe/rdma/backend.h"

namespace lsxpu {
namespace {

using google::protobuf::util::TimeUtil;

constexpr std::array kBackends = {MakeCpuBackend,   MakeNvidiaBackend, MakeAmdBackend,
                                  MakeIntelBackend, MakeOtherBackend,  MakeAcceleratorBackend,
                                  MakeRdmaBackend};

SysDir OpenRoot(const ProbeOptions& options) {
  return options.sysroot ? SysDir::Sysroot(*options.sysroot) : SysDir::Live();
}

void DescribeHost(const SysDir& root, v1::Host& host) {
  std::optional<std::string> name;
  std::optional<std::string> kernel;
  if (utsname system = {}; root.live() && uname(&system) == 0) {
    name = CleanName(system.nodename);
    kernel = CleanName(system.release);
  } else {
    name = root.Line("proc/sys/kernel/hostname").ValueOr(CleanName(Split(root.path(), '/').back()));
    if (const auto release = root.Line("proc/sys/kernel/osrelease")) kernel = *release;
  }
  host.set_name(name->empty() ? "localhost" : *name);
  host.set_format_version(kFormatVersion);
  host.set_newest_field(std::ranges::max(field::All(), {}, &Field::number)->number);
  if (kernel) host.set_kernel(*kernel);
  if (const auto boot = root.Line("proc/sys/kernel/random/boot_id")) host.set_boot_id(*boot);
  // A sysroot was captured at some other time.
  if (root.live())
    host.set_time(TimeUtil::ToString(TimeUtil::SecondsToTimestamp(std::time(nullptr))));
}

// A device with no ordinal goes by its place, or failing that by its vendor's index.
void NameDevices(v1::Host& host) {
  std::set<std::string> taken;
  for (v1::Device& device : *host.mutable_devices()) {
    std::string name = device.has_ordinal()
                           ? NameOf(KindOf(device)) + ":" + std::to_string(device.ordinal())
                           : PlaceOf(device);
    if (name.empty() || (IsSlice(device) && !device.has_uuid() && !device.has_ordinal())) {
      name = fmt::format("{}:{}", VendorOf(device).index_word, device.id());
    }
    const std::string base = name;
    for (int twin = 1; !taken.insert(name).second; ++twin) name = base + "/" + std::to_string(twin);
    device.set_name(name);
    device.set_host(host.name());
    if (host.has_kernel() && !IsPort(device))
      (*device.mutable_environment())["kernel"] = host.kernel();
  }
}

void Explain(const ProbePool& pool, const v1::Host& host,
             const std::function<void(const std::string&)>& say) {
  for (const v1::ProbeReport& probe : host.probes()) {
    say(fmt::format("{} probe: {}{}{}{}", probe.probe(), NameOf(probe.outcome()),
                    pool.Account(probe.probe()), probe.has_message() ? ": " : "", probe.message()));
  }
  for (const v1::Device& device : host.devices()) {
    for (const std::string& entry : device.unreadable())
      say(device.name() + ": cannot read " + entry);
    for (const std::string& entry : device.unread()) say(device.name() + ": did not read " + entry);
  }
}

}  // namespace

v1::Host ProbeHost(const ProbeOptions& options) {
  const SysDir root = OpenRoot(options);
  ProbePool pool(options.timeout, [&] { return OpenRoot(options); });
  const Site site = {root, options.needs, options.driver_dir, pool};
  const auto needed = [&](const auto& backend) { return site.needs.kinds.Meets(backend->kinds()); };
  std::vector<std::unique_ptr<Backend>> backends;
  for (const auto& make : kBackends) backends.push_back(make(site));
  PciBus bus(site);
  const bool cards = site.needs.kinds.Meets(kCardKinds);

  for (const auto& backend : backends) {
    if (needed(backend)) backend->StartEarly();
  }
  if (cards) bus.Start();
  v1::Host host;
  DescribeHost(root, host);

  if (cards) bus.AwaitCards(host);
  for (const auto& backend : backends) {
    if (needed(backend)) backend->Start(bus.CardsOf(backend->kinds()));
  }
  if (cards) bus.AwaitLinks(host);
  Kinds with_own_pids;
  for (const auto& backend : backends) {
    if (cards || needed(backend)) backend->Merge(bus.CardsOf(backend->kinds()), host);
    if (backend->gives_own_pids()) with_own_pids |= backend->kinds();
  }

  SortDevices(host);
  NameDevices(host);
  bus.AddNeighbours(host);
  for (v1::Device& device : *host.mutable_devices()) {
    DropImpossibleReadings(device);
  }
  DescribeUse(site, with_own_pids, host);
  for (v1::Device& device : *host.mutable_devices()) TidyGaps(device);
  if (options.debug) Explain(pool, host, options.debug);
  return host;
}

}  // namespace lsxpu
