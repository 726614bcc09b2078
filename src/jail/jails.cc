#include "jail/jails.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "base/pages.h"
#include "io/concurrently.h"
#include "io/socket.h"

namespace space::jail {
namespace {

constexpr std::string_view kLog = "log";
constexpr std::string_view kConsole = "console";
constexpr uint64_t kKeptConsoleBytes = 8 * kKiB;
constexpr size_t kLastWordsBytes = 2 * kKiB;
constexpr Duration kExitTimeout = 60s;
constexpr Duration kLongestInBackground = 5s;
constexpr size_t kSweptAtOnce = 64;

}  // namespace

std::string Jail::Path(std::string_view name) const {
  return StrCat(jails_->directory_, '/', id_.str(), '/', name);
}

ThreadPool& Jail::threads() const { return jails_->threads(); }

// A FIFO is a log that is bounded, and that the next server can open again.
Result<Fd> Jail::OpenLog() const { return Open(Path(kLog), O_RDWR | O_NONBLOCK); }

Async<> Jail::Start(std::vector<std::string> arguments, std::vector<Fd> fds,
                    launcher::Limits limits, bool background, Stdout stdout_goes, Fd memory_gate) {
  const Semaphore::Permit lock = co_await changing_.Acquire(kNever);
  if (jails_->kept_cgroups_) jails_->kept_cgroups_->erase(id_);  // A gateway may start again.
  const auto gate = static_cast<int32_t>(memory_gate ? launcher::kFirstPassedFd + fds.size() : 0);
  if (memory_gate) fds.push_back(std::move(memory_gate));
  const bool has_console = stdout_goes == Stdout::kToConsole;
  CO_TRY(CheckSystem(mkfifo(Path(kLog).c_str(), 0600), "making the VMM's log"));
  if (has_console) {
    // Firecracker opens its log again, under its own uid. The directory keeps everyone else out.
    CO_TRY(CheckSystem(chmod(Path(kLog).c_str(), 0666), "opening up the VMM's log"));
    // A file, unlike a FIFO, keeps a panic that no server was there to read.
    CO_TRY_ASSIGN(fds.emplace_back(), Open(Path(kConsole), O_WRONLY | O_CREAT | O_APPEND));
    CO_TRY_ASSIGN(console_, Open(Path(kConsole), O_RDWR));
  }
  CO_TRY_ASSIGN(log_, OpenLog());
  // The VMM gets its own open file, so that it cannot make the server's reads block.
  CO_TRY_ASSIGN(const Fd log, OpenLog());
  std::vector<int> passed = {log.get()};
  for (const Fd& fd : fds) passed.push_back(fd.get());
  // A tmpfs charges its pages to their writer, and the kernel cannot reclaim them.
  if (IsInMemory(jails_->directory_)) limits.memory_bytes += limits.file_bytes;
  Fd process;
  CO_TRY(co_await jails_->launcher_.Call(
      launcher::Start{id_.str(), std::move(arguments), limits, background, has_console, gate},
      std::move(passed), {&process}));
  process_.emplace(jails_->executor_, std::move(process));
  if (background) jails_->timers_.Spawn(jails_->EndBackground(id_));
  // An unfinished coroutine keeps its parameters, and the VMM's sockets must close when it exits.
  fds.clear();
  co_return Ok();
}

Async<> Jail::Adopt() {
  Fd process;
  CO_TRY(co_await jails_->launcher_.Call(launcher::Find{id_.str()}, {}, {&process}));
  process_.emplace(jails_->executor_, std::move(process));
  CO_TRY_ASSIGN(log_, OpenLog());
  co_return Ok();
}

Async<> Jail::MoveToForeground() {
  CO_TRY(co_await jails_->launcher_.Call(launcher::MoveToForeground{id_.str()}));
  co_return Ok();
}

Async<launcher::Usage> Jail::ReadUsage() {
  return jails_->launcher_.Call(launcher::GetUsage{id_.str()});
}

Async<> Jail::SetStopped(bool stopped) {
  CO_TRY(co_await jails_->launcher_.Call(launcher::SetStopped{id_.str(), stopped}));
  co_return Ok();
}

Async<bool> Jail::IsWaitingForDisk() {
  CO_TRY_ASSIGN(const auto state,
                co_await jails_->launcher_.Call(launcher::GetDiskWait{id_.str()}));
  co_return state.waiting;
}

Async<Fd> Jail::ConnectInside(std::string name) {
  if (!sockets_)
    CO_TRY(
        co_await jails_->launcher_.Call(launcher::OpenSocketDirectory{id_.str()}, {}, {&sockets_}));
  // A link in the socket's place would be followed in the server's root, to another VM's socket.
  CO_TRY_ASSIGN(const Fd node, OpenAt(sockets_.get(), name, O_PATH | O_NOFOLLOW));
  co_return ConnectUnix(DescriptorPath(node.get()));
}

Async<std::vector<Fd>> Jail::OpenMemory() {
  std::vector<Fd> files(3);
  CO_TRY(co_await jails_->launcher_.Call(launcher::OpenMemory{id_.str()}, {},
                                         {&files[0], &files[1], &files[2]}));
  co_return files;
}

Async<Fd> Jail::BorrowMemoryFile(int fd) {
  Fd file;
  CO_TRY(co_await jails_->launcher_.Call(launcher::BorrowMemoryFile{id_.str(), fd}, {}, {&file}));
  co_return file;
}

bool Jail::IsRunning() {
  pollfd ended{process_ ? process_->get() : -1, POLLIN};
  return process_ && poll(&ended, 1, 0) <= 0;
}

Task<bool> Jail::WaitForExit(Deadline deadline) {
  co_return !process_ || (co_await process_->WaitReadable(deadline)).has_value();
}

std::string Jail::TakeLog() {
  std::string text;
  if (int waiting = 0; ioctl(log_.get(), FIONREAD, &waiting) == 0 && waiting > 0) {
    text.resize(waiting);
    text.resize(std::max<ssize_t>(read(log_.get(), text.data(), text.size()), 0));
  }
  last_words_ += text;
  last_words_.erase(0, last_words_.size() - std::min(last_words_.size(), kLastWordsBytes));
  return text;
}

std::string Jail::LastWords() {
  TakeLog();
  return Printable(Trim(last_words_));
}

std::string Jail::ReadConsole() {
  if (!console_) console_ = Open(Path(kConsole), O_RDWR).value_or(Fd());
  const uint64_t size = FileSize(console_.get()).value_or(0);
  const uint64_t start = size - std::min(size, kKeptConsoleBytes);
  std::string text(size - start, '\0');
  if (!ReadAllAt(console_.get(), text, start)) return "";
  if (start > std::exchange(console_freed_, start))
    fallocate(console_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
              static_cast<off_t>(start));
  return text;
}

Async<std::string> Jail::End() {
  const Semaphore::Permit lock = co_await changing_.Acquire(kNever);
  if (ending_) co_return *ending_;
  std::string how = "ended";
  for (const Deadline deadline = After(kExitTimeout);;) {
    const bool keeps_cgroup = jails_->kept_cgroups_.has_value();
    if (keeps_cgroup) jails_->kept_cgroups_->insert(id_);
    CO_TRY_ASSIGN(const launcher::Removal removal,
                  co_await jails_->launcher_.Call(launcher::Remove{id_.str(), keeps_cgroup}));
    if (!removal.how_it_ended.empty()) how = removal.how_it_ended;
    // Only after the kill, or the guest would see its disk fail. But not only after the exit: a VMM
    // cannot exit while its disk server holds a request.
    if (id_.role == launcher::Role::kVmm) CO_TRY(co_await DestroyDiskServer());
    if (removal.complete) break;
    if (Passed(deadline))
      co_return MakeError(ErrorKind::kUnavailable, "the ", id_.noun(), " does not exit");
    co_await WaitForExit(deadline);
    co_await Sleep(2ms);
  }
  held_.reset();
  const std::string words = LastWords();
  ending_ = StrCat("the ", id_.noun(), ' ', how, words.empty() ? "" : " after saying: ", words);
  co_return *ending_;
}

Async<> Jail::DestroyDiskServer() {
  Jail server(jails_, {launcher::Role::kDisk, id_.vm});
  if (!Exists(server.Path(""))) co_return Ok();
  CO_TRY(co_await server.End());
  co_await server.Destroy();
  co_return Ok();
}

Task<std::string> Jail::Destroy() {
  const Result<std::string> ending = co_await End();
  LogIfFailed(ending, "removing ", id_.str(), ", which the next start will try again");
  const Semaphore::Permit lock = co_await changing_.Acquire(kNever);
  LogIfFailed(co_await jails_->threads_.Run([&] { return RemoveTree(Path("")); }), "cleaning up");
  co_return ending ? *ending : ending.error().message;
}

// On a host with no idle time, a background VMM would otherwise miss every deadline.
Task<> Jails::EndBackground(launcher::JailId id) {
  co_await Sleep(kLongestInBackground);
  std::ignore = co_await launcher_.Call(launcher::MoveToForeground{id.str()});
}

uint64_t Jails::FreeBytes() const {
  std::error_code ignored;
  return std::filesystem::space(directory_, ignored).available;
}

Result<> Jails::CheckSpace(uint64_t bytes, std::string_view what, std::string_view where,
                           uint64_t promised) const {
  if (FreeBytes() >= promised + bytes + margin_) return Ok();
  return MakeError(ErrorKind::kNoSpace, what, " needs ", (bytes + margin_) / kMiB, " MiB free on ",
                   where);
}

Result<std::shared_ptr<Jail>> Jails::Create(launcher::JailId id) {
  auto jail = std::make_shared<Jail>(this, std::move(id));
  TRY(MakeDirectories(jail->Path(""), 0700));
  return jail;
}

Result<std::set<VmId>> Jails::ListVms() const {
  TRY_ASSIGN(const std::vector<std::string> names, ListDirectory(directory_));
  std::set<VmId> vms;
  for (const std::string& name : names) {
    if (const std::optional<VmId> vm = VmId::Parse(name)) vms.insert(*vm);
  }
  return vms;
}

Async<> Jails::Sweep(std::set<VmId> keep, std::set<VmId> disks) {
  CO_TRY(MakeDirectories(directory_, 0700));
  CO_TRY_ASSIGN(std::vector<std::string> names, ListDirectory(directory_));
  Fd list;
  CO_TRY(co_await launcher_.Call(launcher::List{}, {}, {&list}));
  CO_TRY_ASSIGN(const std::string running, ReadFile(DescriptorPath(list.get()), 64 * kMiB));
  for (const std::string_view id : Split(running, '\n')) names.emplace_back(id);
  std::set<launcher::JailId> leftovers;
  for (const std::string& name : names) {
    const std::optional<launcher::JailId> id = launcher::JailId::Parse(name);
    if (id && !keep.contains(id->vm)) leftovers.insert(*id);
  }
  // A disk server goes with its VMM, which must end first.
  for (const launcher::JailId& id : std::set(leftovers)) {
    if (id.role == launcher::Role::kVmm &&
        Exists(Jail(this, {launcher::Role::kDisk, id.vm}).Path("")))
      leftovers.erase({launcher::Role::kDisk, id.vm});
  }
  co_return co_await ForEachConcurrently(std::vector(leftovers.begin(), leftovers.end()),
                                         kSweptAtOnce,
                                         std::bind_front(&Jails::RemoveLeftover, this, &disks));
}

Async<> Jails::RemoveLeftover(const std::set<VmId>* disks, launcher::JailId id) {
  Jail leftover(this, id);
  if (id.role == launcher::Role::kVmm && disks->contains(id.vm)) {
    LogIfFailed(co_await leftover.End(), "ending ", id.str());
  } else {
    co_await leftover.Destroy();
  }
  co_return Ok();
}

Task<> Jails::RemoveKeptCgroups() {
  const auto kept = std::exchange(kept_cgroups_, {}).value_or(std::set<launcher::JailId>());
  for (const launcher::JailId& id : kept)
    LogIfFailed(co_await launcher_.Call(launcher::Remove{id.str()}), "removing ", id.str());
}

Async<std::vector<Fd>> Jails::OpenNetwork(VmId vm, bool streams) {
  std::vector<Fd> sockets(2);
  CO_TRY(co_await launcher_.Call(launcher::OpenNetwork{vm.str(), streams}, {},
                                 {&sockets[0], &sockets[1]}));
  co_return sockets;
}

Async<Fd> Jails::OpenSecret(uint32_t place, std::string name) {
  Fd file;
  CO_TRY(co_await launcher_.Call(launcher::OpenSecret{place, std::move(name)}, {}, {&file}));
  co_return file;
}

Async<launcher::FuseMount> Jails::MountFuseFile() {
  launcher::FuseMount mount;
  CO_TRY(co_await launcher_.Call(launcher::MountFuseFile{}, {}, {&mount.device, &mount.root}));
  co_return mount;
}

}  // namespace space::jail
