// Processes in their jails: VMMs, gateways, disk servers and the dialer. Each has a directory of
// its own, which it cannot itself see: it gets what it needs from there as descriptors.
//
// A jail outlives the server on purpose, so no destructor ends one. End does, and keeps the
// directory, in which a VMM has its guest's disk. Only Destroy and Sweep remove that.
#pragma once

#include <memory>
#include <set>

#include "base/host_size.h"
#include "io/stream.h"
#include "jail/launcher_client.h"
#include "launcher/fuse_mount.h"
#include "launcher/jail_id.h"
#include "launcher/secret_files.h"

namespace space::jail {

class Jails;

class Jail {
 public:
  enum class Stdout : uint8_t { kToLog, kToConsole };

  Jail(Jails* jails, launcher::JailId id) : jails_(jails), id_(std::move(id)) {}

  const VmId& vm() const { return id_.vm; }
  std::string Path(std::string_view name) const;
  ThreadPool& threads() const;
  bool started() const { return process_.has_value(); }

  // `fds` appear in the VMM from launcher::kFirstPassedFd on. In the `background` it gets only the
  // CPU time that other VMs leave, until MoveToForeground or for a few seconds. See launcher::Start
  // for `memory_gate`.
  Async<> Start(std::vector<std::string> arguments, std::vector<Fd> fds, launcher::Limits limits,
                bool background, Stdout stdout_goes = Stdout::kToLog, Fd memory_gate = {});
  // Holds `file` until the process has been ended, so that its other holders know it is in use.
  void HoldWhileRunning(std::shared_ptr<const Fd> file) { held_ = std::move(file); }
  // Attaches to the VMM that an earlier server started.
  Async<> Adopt();
  Async<> MoveToForeground();
  Async<launcher::Usage> ReadUsage();
  Async<> SetStopped(bool stopped);
  Async<bool> IsWaitingForDisk();
  // Connects to a socket that the VMM has made in its jail.
  Async<Fd> ConnectInside(std::string name);

  // See launcher/protocol.h.
  Async<std::vector<Fd>> OpenMemory();
  Async<Fd> BorrowMemoryFile(int fd);

  bool IsRunning();
  // False if the VMM still runs at the deadline.
  Task<bool> WaitForExit(Deadline deadline);
  // Ends the process, and a VMM's disk server too. Returns how it ended, with its last words, or
  // fails if it does not exit.
  Async<std::string> End();
  // Ends the process, and removes the jail's directory.
  Task<std::string> Destroy();
  // What the VMM has printed and nobody has read. The kernel keeps 64 KiB and refuses more.
  std::string TakeLog();
  // The end of all that it has printed, fit for a message.
  std::string LastWords();
  // The end of what the guest has written to its console, as it is. All before that is freed.
  std::string ReadConsole();

 private:
  Result<Fd> OpenLog() const;
  Async<> DestroyDiskServer();

  Jails* jails_;
  launcher::JailId id_;
  std::optional<AsyncFd> process_;
  Fd log_;
  std::string last_words_;
  Fd console_;
  uint64_t console_freed_ = 0;
  Fd sockets_;
  std::shared_ptr<const Fd> held_;
  Semaphore changing_{1};  // So that an End cannot overtake the Start.
  std::optional<std::string> ending_;
};

class Jails {
 public:
  Jails(Executor executor, Fd launcher, std::string directory)
      : executor_(std::move(executor)),
        launcher_(std::move(launcher)),
        directory_(std::move(directory)),
        timers_(executor_) {}

  const Executor& executor() const { return executor_; }
  ThreadPool& threads() { return threads_; }

  // On the file system that holds the VMs' disks.
  uint64_t FreeBytes() const;
  // Fails unless `bytes`, on top of those `promised` to others, leave the margin free. A copy must,
  // or it would get all guests held. The message says that `what` needs the space on `where`.
  Result<> CheckSpace(uint64_t bytes, std::string_view what,
                      std::string_view where = "the host's disk", uint64_t promised = 0) const;
  uint64_t margin() const { return margin_; }
  void SetMargin(uint64_t bytes) { margin_ = bytes; }
  // On the same file system, and with no name, so that not even a crash leaves it behind.
  Result<Fd> MakeTemporaryFile() const { return Open(directory_, O_RDWR | O_TMPFILE); }

  // With a directory, and no process yet.
  Result<std::shared_ptr<Jail>> Create(launcher::JailId id = {launcher::Role::kVmm, VmId::New()});
  // The jail of a VMM that may have ended, or never have existed.
  std::shared_ptr<Jail> Of(VmId vm) {
    return std::make_shared<Jail>(this, launcher::JailId{launcher::Role::kVmm, std::move(vm)});
  }
  // The VMs that have a directory.
  Result<std::set<VmId>> ListVms() const;
  // Destroys every jail of this data directory but those of the VMs in `keep`. The VMMs of
  // `disks` are only ended.
  Async<> Sweep(std::set<VmId> keep, std::set<VmId> disks = {});
  // Between these two calls, jails that end keep their cgroups. To remove a cgroup the kernel
  // visits every mounted file system, and each jail has three, so many are cheapest to remove
  // together.
  void KeepCgroups() { kept_cgroups_.emplace(); }
  Task<> RemoveKeptCgroups();

  // See launcher/protocol.h.
  Async<std::vector<Fd>> OpenNetwork(VmId vm, bool streams);
  Async<Fd> OpenSecret(uint32_t place, std::string name);
  Async<launcher::FuseMount> MountFuseFile();

 private:
  friend class Jail;

  Task<> EndBackground(launcher::JailId id);
  Async<> RemoveLeftover(const std::set<VmId>* disks, launcher::JailId id);

  Executor executor_;
  LauncherClient launcher_;
  std::string directory_;
  uint64_t margin_ = 0;
  std::optional<std::set<launcher::JailId>> kept_cgroups_;
  // Most of their time goes into waiting for the disk.
  ThreadPool threads_{std::max<size_t>(8, 2 * HostCores())};
  TaskGroup timers_;
};

}  // namespace space::jail
