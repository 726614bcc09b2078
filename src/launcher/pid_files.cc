#include "launcher/pid_files.h"

#include <unistd.h>

#include "base/files.h"

namespace space::launcher {
namespace {

struct ProcessFacts {
  std::string identity;  // Starts with the pid. No other process ever has the same.
  bool zombie = false;
  Usage usage;
};

Result<ProcessFacts> Examine(std::string_view process) {
  TRY_ASSIGN(const std::string boot, ReadFile("/proc/sys/kernel/random/boot_id"));
  TRY_ASSIGN(const std::string stat, ReadFile(StrCat("/proc/", process, "/stat")));
  // The second field is the process's name, which may hold anything. proc(5) numbers the rest.
  const std::vector<std::string_view> rest =
      Split(std::string_view(stat).substr(stat.rfind(')') + 1), ' ');
  if (rest.size() < 23) return MakeError(ErrorKind::kNotFound, "the process has gone");
  const auto field = [&rest](size_t number) {
    return ParseInt<uint64_t>(rest[number - 2]).value_or(0);
  };
  return ProcessFacts{.identity = StrCat(Split(stat, ' ').front(), ' ', field(22), ' ', boot),
                      .zombie = rest[1] == "Z" && field(20) == 1,
                      .usage = {(field(14) + field(15)) * 1'000'000 / sysconf(_SC_CLK_TCK),
                                field(24) * sysconf(_SC_PAGESIZE)}};
}

}  // namespace

Result<> PidFiles::Create(const JailId& /*id*/, const Limits& /*limits*/) const {
  return MakeDirectories(directory_, 0700);
}

Result<> PidFiles::Join(const JailId& id) const {
  TRY_ASSIGN(const ProcessFacts self, Examine("self"));
  return WriteFile(JoinPath(directory_, id.str()), self.identity, 0600);
}

Result<bool> PidFiles::Remove(const JailId& id) const {
  if (!Processes(id).empty()) return false;
  TRY(RemoveTree(JoinPath(directory_, id.str())));
  return true;
}

void PidFiles::RemoveParentIfEmpty() const { rmdir(directory_.c_str()); }

std::vector<JailId> PidFiles::List() const {
  std::vector<JailId> ids;
  for (const std::string& name : ListDirectory(directory_).value_or(std::vector<std::string>())) {
    if (const auto id = JailId::Parse(name)) ids.push_back(*id);
  }
  return ids;
}

std::vector<int> PidFiles::Processes(const JailId& id) const {
  const std::string identity = ReadFile(JoinPath(directory_, id.str())).value_or("");
  const int pid = ParseInt<int>(Split(identity, ' ').front()).value_or(0);
  const Result<ProcessFacts> now = Examine(StrCat(pid));
  return now && now->identity == identity && !now->zombie ? std::vector{pid} : std::vector<int>();
}

Result<Usage> PidFiles::ReadUsage(const JailId& id) const {
  const std::vector<int> pids = Processes(id);
  TRY_ASSIGN(const ProcessFacts facts, Examine(StrCat(pids.empty() ? 0 : pids.front())));
  return facts.usage;
}

}  // namespace space::launcher
