#include "guest/command_groups.h"

#include <unistd.h>

#include <array>

#include "base/files.h"
#include "guest/machine.h"

namespace space::guest {
namespace {

constexpr std::string_view kParent = "/sys/fs/cgroup/commands";
constexpr uint64_t kMemoryPerTask = 512 * kKiB;
constexpr size_t kMaxSpare = 8;

int64_t ReadCounter(const Fd& file, std::string_view key) {
  std::array<char, 256> text;
  const ssize_t count = pread(file.get(), text.data(), text.size(), 0);
  return count < 0 ? 0 : FindCounter(std::string_view(text.data(), count), key).value_or(0);
}

}  // namespace

bool CommandGroup::IsEmpty() const { return ReadCounter(events_, "populated") == 0; }

bool CommandGroup::RanOutOfMemory() const { return ReadCounter(memory_events_, "oom_kill") > 0; }

void CommandGroup::KillAll() {
  killed_ = WriteFile(JoinPath(path_, "cgroup.kill"), "1").has_value();
}

Result<> CommandGroups::Init() {
  constexpr std::string_view kControllers = "+cpu +memory +pids";
  TRY(WriteFile("/sys/fs/cgroup/cgroup.subtree_control", kControllers));
  TRY(MakeDirectories(std::string(kParent), 0755));
  TRY_ASSIGN(freezer_, Open(JoinPath(kParent, "cgroup.freeze"), O_WRONLY));
  return WriteFile(JoinPath(kParent, "cgroup.subtree_control"), kControllers);
}

Result<> CommandGroups::SetFrozen(bool frozen) {
  if (frozen != frozen_) TRY(WriteAllAt(freezer_.get(), frozen ? "1" : "0", 0));
  frozen_ = frozen;
  return Ok();
}

Result<CommandGroup> CommandGroups::Acquire() {
  CommandGroup group;
  if (!spare_.empty()) {
    group = std::move(spare_.back());
    spare_.pop_back();
    return group;
  }
  group.path_ = StrCat(kParent, '/', ++made_);
  TRY(MakeDirectories(group.path_, 0755));
  TRY(WriteFile(JoinPath(group.path_, "pids.max"), StrCat(TotalMemory() / kMemoryPerTask)));
  TRY_ASSIGN(group.directory_, Open(group.path_, O_RDONLY | O_DIRECTORY));
  TRY_ASSIGN(group.events_, OpenAt(group.directory(), "cgroup.events", O_RDONLY));
  TRY_ASSIGN(group.memory_events_, OpenAt(group.directory(), "memory.events", O_RDONLY));
  return group;
}

void CommandGroups::Release(CommandGroup group) {
  // Some kernels kill a process that is cloned into a group where cgroup.kill was ever used.
  if (spare_.size() < kMaxSpare && !group.killed() && !group.RanOutOfMemory()) {
    spare_.push_back(std::move(group));
  } else {
    rmdir(group.path_.c_str());
  }
}

}  // namespace space::guest
