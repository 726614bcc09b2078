#include "launcher/cgroups.h"

#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/files.h"

namespace space::launcher {
namespace {

// The kernel's default. Setting it on v1 would make the kernel check every other cgroup once more.
constexpr uint64_t kPeriodMicros = 100'000;

bool HasWord(std::string_view list, char separator, std::string_view word) {
  return std::ranges::count(Split(Trim(list), separator), word) > 0;
}

std::string PathOf(const std::string& parent, const JailId& id, std::string_view file = "") {
  return StrCat(parent, '/', id.str(), '/', file);
}

// Swap limits exist only where the kernel accounts for swap.
Result<> WriteIfPresent(const std::string& path, const std::string& value) {
  return Exists(path) ? WriteFile(path, value) : Ok();
}

// Sets the jail's CPU weight to `percent` of the default.
Result<> SetWeight(const CgroupMounts& parent, const JailId& id, int percent) {
  return parent.unified
             ? WriteFile(PathOf(parent.cpu, id, "cpu.weight"), StrCat(percent))
             : WriteFile(PathOf(parent.cpu, id, "cpu.shares"), StrCat(percent * 1024 / 100));
}

Result<> HandControllersDown(const std::string& group) {
  Result<> written = WriteFile(JoinPath(group, "cgroup.subtree_control"), "+cpu +memory +pids");
  if (written || written.error().kind != ErrorKind::kConflict) return written;
  // EBUSY: a cgroup that holds processes cannot enable controllers, unless it is the host's root.
  return MakeError(ErrorKind::kUnsupported, "the cgroup ", group,
                   " holds processes, so it can set no limits below it; "
                   "in a container, use the host's cgroup namespace");
}

Result<uint64_t> ReadNumber(const std::string& path) {
  TRY_ASSIGN(const std::string text, ReadFile(path));
  return ParseInt<uint64_t>(Trim(text)).value_or(0);
}

// Older kernels put a KVM thread in each VMM's cgroup, and may list it first. That thread is in the
// host's pid namespace, whereas a jailed process is pid 1 of its own.
bool IsJailed(int pid) {
  const std::string status = ReadFile(StrCat("/proc/", pid, "/status")).value_or("");
  return std::ranges::any_of(Split(status, '\n'), [](std::string_view line) {
    return line.starts_with("NSpid:") && line.ends_with("\t1");
  });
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
    for (const std::string& level : {root, parent.cpu}) TRY(HandControllersDown(level));
  }
  return cgroups;
}

Result<> Cgroups::Create(const JailId& id, const Limits& limits) const {
  for (const std::string& parent : hierarchies_) TRY(MakeDirectories(PathOf(parent, id), 0755));
  const uint64_t quota = kPeriodMicros * limits.cpu_percent / 100;
  const std::string memory = StrCat(limits.memory_bytes);
  if (parent_.unified) {
    TRY(WriteFile(PathOf(parent_.cpu, id, "cpu.max"), StrCat(quota, ' ', kPeriodMicros)));
    TRY(WriteFile(PathOf(parent_.memory, id, "memory.max"), memory));
    TRY(WriteIfPresent(PathOf(parent_.memory, id, "memory.swap.max"), "0"));
  } else {
    TRY(WriteFile(PathOf(parent_.cpu, id, "cpu.cfs_quota_us"), StrCat(quota)));
    TRY(WriteFile(PathOf(parent_.memory, id, "memory.limit_in_bytes"), memory));
    TRY(WriteIfPresent(PathOf(parent_.memory, id, "memory.memsw.limit_in_bytes"), memory));
  }
  // The dialer gets ten times the usual weight, because every sandbox waits for it.
  if (id.role == Role::kDialer) TRY(SetWeight(parent_, id, 1000));
  return WriteFile(PathOf(parent_.pids, id, "pids.max"), StrCat(limits.tasks));
}

Result<> Cgroups::SetBackground(const JailId& id, bool background) const {
  // Prefer cpu.idle (Linux 5.15). A low weight only shortens a group's time slices. An idle group
  // is also preempted at once, and its CPU counts as free for any task that wakes.
  if (const std::string idle = PathOf(parent_.cpu, id, "cpu.idle"); Exists(idle))
    return WriteFile(idle, background ? "1" : "0");
  return SetWeight(parent_, id, background ? 10 : 100);
}

Fd Cgroups::OpenForClone(const JailId& id) const {
  if (!parent_.unified) return {};
  return space::Open(PathOf(parent_.cpu, id), O_RDONLY | O_DIRECTORY).value_or(Fd());
}

Result<> Cgroups::Join(const JailId& id) const {
  // On v1, a thread that moves only itself does not wait for an RCU grace period.
  const char* members = parent_.unified ? "cgroup.procs" : "tasks";
  for (const std::string& parent : hierarchies_) TRY(WriteFile(PathOf(parent, id, members), "0"));
  return Ok();
}

Result<bool> Cgroups::Remove(const JailId& id) const {
  for (const std::string& parent : hierarchies_) {
    const std::string path = PathOf(parent, id);
    if (rmdir(path.c_str()) == 0 || errno == ENOENT) continue;
    if (errno == EBUSY) return false;
    return SystemError("removing ", path);
  }
  return true;
}

void Cgroups::RemoveParentIfEmpty() const {
  for (const std::string& parent : hierarchies_) rmdir(parent.c_str());
}

std::vector<JailId> Cgroups::List() const {
  std::set<JailId> ids;
  for (const std::string& parent : hierarchies_) {
    for (const std::string& name : ListDirectory(parent).value_or(std::vector<std::string>())) {
      if (const auto id = JailId::Parse(name)) ids.insert(*id);
    }
  }
  return {ids.begin(), ids.end()};
}

// Join enters this hierarchy first, so even a process that died halfway through Join is listed.
std::string Cgroups::ReadMembers(const JailId& id) const {
  return ReadFile(PathOf(hierarchies_.front(), id, "cgroup.procs")).value_or("");
}

bool Cgroups::IsEmpty(const JailId& id) const { return ReadMembers(id).empty(); }

std::vector<int> Cgroups::Processes(const JailId& id) const {
  const std::string lines = ReadMembers(id);
  std::vector<int> pids;
  for (const std::string_view line : Split(lines, '\n')) {
    if (const int pid = ParseInt<int>(line).value_or(0); IsJailed(pid)) pids.push_back(pid);
  }
  return pids;
}

bool Cgroups::RanOutOfMemory(const JailId& id) const {
  const char* file = parent_.unified ? "memory.events" : "memory.oom_control";
  return FindCounter(ReadFile(PathOf(parent_.memory, id, file)).value_or(""), "oom_kill") > 0;
}

Result<Usage> Cgroups::ReadUsage(const JailId& id) const {
  Usage usage;
  if (parent_.unified) {
    TRY_ASSIGN(const std::string stat, ReadFile(PathOf(parent_.cpu, id, "cpu.stat")));
    usage.cpu_micros = FindCounter(stat, "usage_usec").value_or(0);
    TRY_ASSIGN(usage.memory_bytes, ReadNumber(PathOf(parent_.memory, id, "memory.current")));
  } else {
    TRY_ASSIGN(const uint64_t nanos,
               ReadNumber(PathOf(parent_.cpu_accounting, id, "cpuacct.usage")));
    usage.cpu_micros = nanos / 1000;
    TRY_ASSIGN(usage.memory_bytes, ReadNumber(PathOf(parent_.memory, id, "memory.usage_in_bytes")));
  }
  return usage;
}

}  // namespace space::launcher
