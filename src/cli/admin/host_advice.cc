#include "cli/admin/host_advice.h"

#include "base/files.h"
#include "base/version.h"

namespace space::cli {
namespace {

class HostFiles {
 public:
  explicit HostFiles(std::string root) : root_(std::move(root)) {}

  std::string Read(std::string_view path) const {
    return std::string(Trim(ReadFile(JoinPath(root_, path), 64 * kMiB).value_or("")));
  }

 private:
  std::string root_;
};

struct CgroupSetup {
  bool v1 = false;
  bool favours_changes = false;
};

CgroupSetup ReadCgroupSetup(const HostFiles& host) {
  CgroupSetup setup;
  const std::string mounts = host.Read("proc/self/mounts");
  for (const std::string_view line : Split(mounts, '\n')) {
    const std::vector<std::string_view> fields = Split(line, ' ');
    if (fields.size() < 4 || !fields[2].starts_with("cgroup")) continue;
    for (const std::string_view option : Split(fields[3], ',')) {
      if (option == "memory") setup.v1 = true;
      if (option == "favordynmods") setup.favours_changes = true;
    }
  }
  return setup;
}

// For each VM, KVM moves a kernel thread into the VMM's cgroup. Linux 6.0 made such a move wait for
// an RCU grace period, and since 6.12.5 the thread is the VMM's own, and needs no move.
bool StartsWaitForCgroups(const HostFiles& host, CgroupSetup cgroups) {
  const Version kernel = ParseVersion(host.Read("proc/sys/kernel/osrelease"));
  return kernel >= Version{6, 0, 0} && kernel < Version{6, 12, 5} && !cgroups.favours_changes &&
         host.Read("sys/module/kvm/parameters/nx_huge_pages") != "never";
}

std::string FixForSlowStarts(const HostFiles& host, CgroupSetup cgroups) {
  // On any other CPU, this would turn off a defence.
  if (host.Read("sys/devices/system/cpu/vulnerabilities/itlb_multihit") == "Not affected")
    return "boot with kvm.nx_huge_pages=never";
  return cgroups.v1 ? "boot with cgroup_favordynmods=true"
                    : "mount -o remount,favordynmods /sys/fs/cgroup";
}

std::vector<std::string> SwapOnPlainDisks(const HostFiles& host) {
  std::vector<std::string> found;
  const std::string table = host.Read("proc/swaps");
  for (const std::string_view line : Split(table, '\n')) {
    const std::string_view path = line.substr(0, line.find_first_of(" \t"));
    if (!path.starts_with('/') || path.starts_with("/dev/zram")) continue;
    if (!host.Read(StrCat("sys/block/", BaseName(path), "/dm/uuid")).starts_with("CRYPT-"))
      found.push_back(Printable(path));
  }
  return found;
}

}  // namespace

std::vector<Advice> AdviseOnHost(const std::string& root) {
  const HostFiles host(root);
  const CgroupSetup cgroups = ReadCgroupSetup(host);
  std::vector<Advice> advice;
  if (StartsWaitForCgroups(host, cgroups)) {
    advice.push_back({"vm-start", "on this kernel each VM's start waits for KVM to change cgroups",
                      FixForSlowStarts(host, cgroups)});
  }
  if (cgroups.v1) {
    advice.push_back({"cgroup-v1", "VMs are restored more slowly on cgroup v1 than on v2",
                      "boot with systemd.unified_cgroup_hierarchy=1"});
  }
  if (!Exists(JoinPath(root, "dev/fuse"))) {
    advice.push_back({"fuse", "without /dev/fuse, each wake reads all of its sandbox's disk first",
                      "modprobe fuse"});
  }
  if (host.Read("sys/devices/system/cpu/smt/active") == "1") {
    advice.push_back({"smt", "SMT is on, so guests that share a core can spy on each other",
                      "where tenants do not trust each other, boot with nosmt"});
  }
  if (host.Read("sys/kernel/mm/ksm/run") == "1") {
    advice.push_back({"ksm",
                      "KSM is on. VMMs do not ask for it, but a setting such as systemd's "
                      "MemoryKSM would let guests find out which pages they have in common",
                      "echo 2 > /sys/kernel/mm/ksm/run"});
  }
  if (const std::vector<std::string> swap = SwapOnPlainDisks(host); !swap.empty()) {
    advice.push_back({"swap", "guests' memory and secrets can be written to " + Join(swap, " and "),
                      "unless the disk under it is encrypted, encrypt the swap, or `swapoff -a`"});
  }
  return advice;
}

}  // namespace space::cli
