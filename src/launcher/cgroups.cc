#include "launcher/cgroups.h"

#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/files.h"

namespace space::launcher {
namespace {

constexpr uint64_t kPeriodMicros = 100'000;

bool HasWord(std::string_view list, char separator, std::string_view word) {
  return std::ranges::count(Split(Trim(list), separator), word) > 0;
}

std::string PathOf(const std::string& parent, const VmId& vm, std::string_view file = "") {
  return StrCat(parent, '/', vm.str(), '/', file);
}

// Swap limits exist only where the kernel accounts for swap.
Result<> WriteIfPresent(const std::string& path, const std::string& value) {
  return Exists(path) ? WriteFile(path, value) : Ok();
}

Result<uint64_t> ReadNumber(const std::string& path) {
  TRY_ASSIGN(const std::string text, ReadFile(path));
  return ParseInt<uint64_t>(Trim(text)).value_or(0);
}

}  // namespace

Result<CgroupMounts> CgroupMounts::Find() {
  TRY_ASSIGN(const std::string table, ReadFile("/proc/self/mounts", 64 * kMiB));
  CgroupMounts v1;
  for (const std::string_view line : Split(table, '\n')) {
    const std::vector<std::string_view> fields = Split(line, ' ');
    if (fields.size() < 4) continue;
    const std::string path(fields[1]);
    if (fields[2] == "cgroup2") {
      const std::string offered = ReadFile(JoinPath(path, "cgroup.controllers")).value_or("");
      if (HasWord(offered, ' ', "cpu") && HasWord(offered, ' ', "memory") &&
          HasWord(offered, ' ', "pids")) {
        return CgroupMounts{true, path, path, path, path};
      }
    } else if (fields[2] == "cgroup") {
      for (const auto& [name, mount] : {std::pair("cpu", &v1.cpu),
                                        {"cpuacct", &v1.cpu_accounting},
                                        {"memory", &v1.memory},
                                        {"pids", &v1.pids}}) {
        if (mount->empty() && HasWord(fields[3], ',', name)) *mount = path;
      }
    }
  }
  if (v1.cpu.empty() || v1.cpu_accounting.empty() || v1.memory.empty() || v1.pids.empty()) {
    return MakeError(ErrorKind::kUnsupported,
                     "no mounted cgroup hierarchy offers the cpu, memory and pids controllers");
  }
  return v1;
}

Result<Cgroups> Cgroups::Open(const std::string& parent_name) {
  Cgroups cgroups;
  CgroupMounts& parent = cgroups.parent_;
  TRY_ASSIGN(parent, CgroupMounts::Find());
  const std::string root = parent.cpu;
  for (std::string* path : {&parent.cpu, &parent.cpu_accounting, &parent.memory, &parent.pids}) {
    *path = JoinPath(*path, parent_name);
    if (std::ranges::count(cgroups.hierarchies_, *path) == 0) cgroups.hierarchies_.push_back(*path);
    TRY(MakeDirectories(*path, 0755));
  }
  if (parent.unified) {
    for (const std::string& level : {root, parent.cpu}) {
      TRY(WriteFile(JoinPath(level, "cgroup.subtree_control"), "+cpu +memory +pids"));
    }
  }
  return cgroups;
}

Result<> Cgroups::Create(const VmId& vm, const Limits& limits) const {
  for (const std::string& parent : hierarchies_) TRY(MakeDirectories(PathOf(parent, vm), 0755));
  const uint64_t quota = kPeriodMicros * limits.cpu_percent / 100;
  const std::string memory = StrCat(limits.memory_bytes);
  if (parent_.unified) {
    TRY(WriteFile(PathOf(parent_.cpu, vm, "cpu.max"), StrCat(quota, ' ', kPeriodMicros)));
    TRY(WriteFile(PathOf(parent_.memory, vm, "memory.max"), memory));
    TRY(WriteIfPresent(PathOf(parent_.memory, vm, "memory.swap.max"), "0"));
  } else {
    TRY(WriteFile(PathOf(parent_.cpu, vm, "cpu.cfs_period_us"), StrCat(kPeriodMicros)));
    TRY(WriteFile(PathOf(parent_.cpu, vm, "cpu.cfs_quota_us"), StrCat(quota)));
    TRY(WriteFile(PathOf(parent_.memory, vm, "memory.limit_in_bytes"), memory));
    TRY(WriteIfPresent(PathOf(parent_.memory, vm, "memory.memsw.limit_in_bytes"), memory));
  }
  return WriteFile(PathOf(parent_.pids, vm, "pids.max"), StrCat(limits.tasks));
}

Result<> Cgroups::SetBackground(const VmId& vm, bool background) const {
  // A tenth of the usual weight: little, but enough to finish before any deadline.
  return parent_.unified
             ? WriteFile(PathOf(parent_.cpu, vm, "cpu.weight"), background ? "10" : "100")
             : WriteFile(PathOf(parent_.cpu, vm, "cpu.shares"), background ? "102" : "1024");
}

Result<> Cgroups::Join(const VmId& vm) const {
  // On v1, a thread that moves only itself does not wait for an RCU grace period.
  const char* members = parent_.unified ? "cgroup.procs" : "tasks";
  for (const std::string& parent : hierarchies_) TRY(WriteFile(PathOf(parent, vm, members), "0"));
  return Ok();
}

Result<bool> Cgroups::Remove(const VmId& vm) const {
  for (const std::string& parent : hierarchies_) {
    const std::string path = PathOf(parent, vm);
    if (rmdir(path.c_str()) == 0 || errno == ENOENT) continue;
    if (errno == EBUSY) return false;
    return SystemError("removing ", path);
  }
  return true;
}

void Cgroups::RemoveParentIfEmpty() const {
  for (const std::string& parent : hierarchies_) rmdir(parent.c_str());
}

std::vector<VmId> Cgroups::List() const {
  std::set<VmId> vms;
  for (const std::string& parent : hierarchies_) {
    for (const std::string& name : ListDirectory(parent).value_or(std::vector<std::string>())) {
      if (const auto vm = VmId::Parse(name)) vms.insert(*vm);
    }
  }
  return {vms.begin(), vms.end()};
}

std::vector<int> Cgroups::Processes(const VmId& vm) const {
  // Join enters the first hierarchy first.
  const std::string lines = ReadFile(PathOf(hierarchies_.front(), vm, "cgroup.procs")).value_or("");
  std::vector<int> pids;
  for (const std::string_view line : Split(lines, '\n')) {
    if (const int pid = ParseInt<int>(line).value_or(0); pid > 0) pids.push_back(pid);
  }
  return pids;
}

bool Cgroups::RanOutOfMemory(const VmId& vm) const {
  const char* file = parent_.unified ? "memory.events" : "memory.oom_control";
  return FindCounter(ReadFile(PathOf(parent_.memory, vm, file)).value_or(""), "oom_kill") > 0;
}

Result<Usage> Cgroups::ReadUsage(const VmId& vm) const {
  Usage usage;
  if (parent_.unified) {
    TRY_ASSIGN(const std::string stat, ReadFile(PathOf(parent_.cpu, vm, "cpu.stat")));
    usage.cpu_micros = FindCounter(stat, "usage_usec").value_or(0);
    TRY_ASSIGN(usage.memory_bytes, ReadNumber(PathOf(parent_.memory, vm, "memory.current")));
  } else {
    TRY_ASSIGN(const uint64_t nanos,
               ReadNumber(PathOf(parent_.cpu_accounting, vm, "cpuacct.usage")));
    usage.cpu_micros = nanos / 1000;
    TRY_ASSIGN(usage.memory_bytes, ReadNumber(PathOf(parent_.memory, vm, "memory.usage_in_bytes")));
  }
  return usage;
}

}  // namespace space::launcher
