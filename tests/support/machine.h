#pragma once

#include <string>
#include <vector>

#include "support/sandbox.h"

namespace lsxpu {

// Builds a synthetic machine under root/, which every `lsxpu` of the test inspects.
class Machine : public Sandbox {
 protected:
  struct CoreSpec {
    std::vector<unsigned> cpus;
    unsigned package = 0;
    unsigned l1_kib = 32;
    unsigned l2_kib = 1024;
    unsigned mhz = 3000;
  };

  struct AmdSpec {
    unsigned bus;
    unsigned target = 90010;
    unsigned long long unique_id = 0;
    unsigned long long memory = 64ULL << 30U;
    unsigned function = 0;
  };

  Machine();

  // Writes one line under root/.
  void Put(const std::string& path, const std::string& line) const {
    Write("root/" + path, line + "\n");
  }

  // `cpuinfo` is the lines that each processor gets.
  void AddCores(const std::vector<CoreSpec>& cores, const std::string& cpuinfo) const;
  // Two sockets and NUMA nodes, each of two cores with two threads, and 64 GiB in all.
  void AddServerCpus() const;
  void AddNode(unsigned id, const std::string& cpus, unsigned gib) const;

  // `place` is the address, after those of any bridges above it. Returns the device's folder.
  std::string AddPci(const std::string& place, unsigned pci_class, unsigned vendor, unsigned device,
                     const std::string& driver = "") const;

  // Loads the fake driver with one of tests/fake_driver/cards, and puts its cards on PCI: the first
  // half on NUMA node 0, the others on node 1.
  void AddNvidia(const std::string& card, bool on_pci = true);
  // Overrides lines of that file.
  void Driver(const std::string& lines) const;
  // Splits GPU 0 into a 3g.40gb and a 2g.20gb slice.
  void AddMigSlices() const;

  // Adds the next KFD node and its card. Returns the card's folder.
  std::string AddAmd(const AmdSpec& spec);
  static std::string KfdNode(unsigned number) {
    return "sys/class/kfd/kfd/topology/nodes/" + std::to_string(number);
  }

  // A working RDMA card with one port. Returns the port's folder.
  std::string AddAdapter(const std::string& place, const std::string& name,
                         const std::string& layer = "InfiniBand");
  void SetLink(const std::string& function, const std::string& speed, unsigned width,
               const std::string& max_speed = "", unsigned max_width = 0) const;
  // The kernel log, with these lines written 1,000 seconds ago.
  void Log(const std::vector<std::string>& lines) const;

  // Whether the test may have mounts of its own.
  bool CanMount() const { return Run("unshare -rm true").status == 0; }
  // Runs `lsxpu ARGUMENTS` with no --sysroot, where root/sys is /sys and root/dev is /dev.
  Ran RunAsLive(const std::string& arguments) const;

  // "cuda:0=usable 0000:2a:00.0=hidden", for the GPUs. `variables` end in a blank.
  std::string States(const std::string& variables = "") const;
  // "id=severity" for what doctor finds that is not routine, without repeats.
  std::string Findings(const std::string& variables = "") const;

  Ran Check(const std::string& requirement) const { return Lsxpu("check '" + requirement + "'"); }
  // What `get` prints, or "exit N".
  std::string Get(const std::string& term) const;
  // Findings() with these lines added to the driver's file for the one run.
  std::string FindingsWith(const std::string& lines) const;
  // Version 2, with the process in `path`.
  void AddCgroup(const std::string& path, const std::string& mount_root = "/") const;

 private:
  unsigned kfd_nodes_ = 0;
  unsigned adapters_ = 0;
};

}  // namespace lsxpu
