#include "vmm/qemu_monitor.h"

#include "base/files.h"
#include "io/socket.h"
#include "vmm/nbd_bitmap.h"
#include "vmm/vm_files.h"

namespace space::vmm {
namespace {

// Above those of the command line.
constexpr int kDevicesSet = 100;
constexpr int kCopySet = 101;
// The name of both the copy job and its target.
constexpr std::string_view kCopy = "copy";

// The disk's node has two dirty bitmaps. One collects its writes, and the other holds those that
// were last taken from it. A VM that an earlier release started has no such node.
constexpr std::string_view kDiskNode = "disk-data";
constexpr std::string_view kWrites = "writes";
constexpr std::string_view kTaken = "taken";

json::object Bitmap(std::string_view name) { return {{"node", kDiskNode}, {"name", name}}; }
json::object Action(std::string_view verb, json::object data) {
  return {{"type", StrCat("block-dirty-bitmap-", verb)}, {"data", std::move(data)}};
}

std::string PathOfSet(int set) { return StrCat("/dev/fdset/", set); }

}  // namespace

Async<json::value> QemuMonitor::Query(std::string name, json::object arguments, int fd,
                                      Duration timeout) {
  const Semaphore::Permit lock = co_await talking_.Acquire(kNever);
  Result<json::value> outcome;
  if (!qmp_) {
    CO_TRY_ASSIGN(Fd socket, ConnectUnix(socket_path_));
    qmp_ = std::make_unique<Qmp>(executor_, std::move(socket));
    if (const Result<> ready = co_await qmp_->Negotiate(timeout); !ready) outcome = ready.error();
  }
  if (outcome) outcome = co_await qmp_->Execute(std::move(name), std::move(arguments), fd, timeout);
  // A late reply must not be taken for the next command's.
  if (!outcome) qmp_.reset();
  co_return outcome;
}

Async<> QemuMonitor::Command(std::string name, json::object arguments, int fd, Duration timeout) {
  CO_TRY(co_await Query(std::move(name), std::move(arguments), fd, timeout));
  co_return Ok();
}

Async<std::string> QemuMonitor::Status(Duration timeout) {
  CO_TRY_ASSIGN(const json::value reply, co_await Query("query-status", {}, -1, timeout));
  co_return reply.is_object() ? StringAt(reply.get_object(), "status") : "";
}

Task<> QemuMonitor::Attempt(std::string name, json::object arguments) {
  std::ignore = co_await Command(std::move(name), std::move(arguments));
}

Async<> QemuMonitor::ExpectDevices() {
  const json::object events = {{"capability", "events"}, {"state", true}};
  return Command("migrate-set-capabilities", {{"capabilities", json::array(1, events)}});
}

// Over a socket, so that QEMU never holds a snapshot's file.
Async<> QemuMonitor::LoadDevices(std::string_view state) {
  CO_TRY_ASSIGN(auto ends, MakeSocketPair(SOCK_STREAM));
  CO_TRY(co_await Command("getfd", {{"fdname", "devices"}}, ends.second.get()));
  ends.second.Reset();
  CO_TRY(co_await Command("migrate-incoming", {{"uri", "fd:devices"}}));
  SocketStream stream(executor_, std::move(ends.first));
  CO_TRY(co_await stream.Write(state, Qmp::kTimeout));
  stream.ShutdownWrite();  // QEMU would wait for the rest of a state that was cut short.
  co_return co_await qmp_->AwaitMigration();
}

Async<Fd> QemuMonitor::AddDevicesFile() {
  CO_TRY_ASSIGN(Fd file, MakeMemoryFile("devices"));
  // QEMU takes from a set only a descriptor with the very mode that it wants.
  CO_TRY_ASSIGN(const Fd write_only, Reopen(file, O_WRONLY));
  CO_TRY(co_await Command("add-fd", {{"fdset-id", kDevicesSet}}, write_only.get()));
  co_return file;
}

// Despite its name this command needs no Xen, and it is the only way to leave memory out.
Async<> QemuMonitor::SaveDevices() {
  return Command("xen-save-devices-state", {{"filename", PathOfSet(kDevicesSet)}, {"live", false}});
}

Task<> QemuMonitor::RemoveDevicesFile() {
  return Attempt("remove-fd", {{"fdset-id", kDevicesSet}});
}

Async<> QemuMonitor::WatchDisk() {
  json::object taken = Bitmap(kTaken);
  taken["disabled"] = true;
  return Command("transaction",
                 {{"actions", json::array{Action("add", Bitmap(kWrites)), Action("add", taken)}}});
}

Async<Ranges> QemuMonitor::TakeDiskWrites(std::string socket_path, uint64_t disk_bytes) {
  const json::object merge = {
      {"node", kDiskNode}, {"target", kTaken}, {"bitmaps", json::array(1, json::string(kWrites))}};
  const json::array actions = {Action("clear", Bitmap(kTaken)), Action("merge", merge),
                               Action("clear", Bitmap(kWrites))};
  CO_TRY(co_await Command("transaction", {{"actions", actions}}));

  CO_TRY(RemoveTree(socket_path));
  CO_TRY_ASSIGN(const Fd listener, ListenUnix(socket_path));
  CO_TRY_ASSIGN(Fd socket, ConnectUnix(socket_path));
  CO_TRY(co_await Command("getfd", {{"fdname", "nbd"}}, listener.get()));
  const json::object address = {{"type", "fd"}, {"data", json::object{{"str", "nbd"}}}};
  CO_TRY(co_await Command("nbd-server-start", {{"addr", address}}));
  CO_TRY(co_await Command("block-export-add", {{"type", "nbd"},
                                               {"id", kTaken},
                                               {"name", kTaken},
                                               {"node-name", kDiskNode},
                                               {"bitmaps", json::array(1, json::string(kTaken))}}));
  SocketStream stream(executor_, std::move(socket));
  Result<Ranges> writes =
      co_await ReadNbdBitmap(&stream, std::string(kTaken), disk_bytes, Qmp::kTimeout);
  stream.Close();
  CO_TRY(co_await Command("nbd-server-stop"));
  co_return writes;
}

Task<> QemuMonitor::StopWatchingDisk() {
  co_await Attempt("nbd-server-stop", {});
  for (const std::string_view name : {kWrites, kTaken})
    co_await Attempt("block-dirty-bitmap-remove", Bitmap(name));
}

Async<> QemuMonitor::BeginDiskCopy(const Fd* to, bool only_writes) {
  CO_TRY_ASSIGN(const Fd own, Reopen(*to, O_RDWR));
  CO_TRY(co_await Command("add-fd", {{"fdset-id", kCopySet}}, own.get()));
  CO_TRY(co_await Command("blockdev-add", {{"driver", "file"},
                                           {"node-name", kCopy},
                                           {"filename", PathOfSet(kCopySet)},
                                           {"locking", "off"},
                                           {"cache", json::object{{"no-flush", true}}}}));
  json::object job = {{"job-id", kCopy},
                      {"device", "disk"},
                      {"target", kCopy},
                      {"sync", only_writes ? "bitmap" : "full"},
                      {"auto-dismiss", false}};
  if (only_writes) job.insert({{"bitmap", kTaken}, {"bitmap-mode", "never"}});
  co_return co_await Command("blockdev-backup", std::move(job));
}

Async<> QemuMonitor::AwaitDiskCopy(Deadline deadline) {
  for (; !Passed(deadline); co_await Sleep(10ms)) {
    CO_TRY_ASSIGN(const json::value jobs, co_await Query("query-jobs", {}, -1, Qmp::kTimeout));
    if (!jobs.is_array() || jobs.get_array().empty() || !jobs.get_array()[0].is_object()) break;
    const json::object& job = jobs.get_array()[0].get_object();
    if (StringAt(job, "status") != "concluded") continue;
    const std::string error = StringAt(job, "error");
    if (error.empty()) co_return Ok();
    co_return MakeError(error.starts_with("No space") ? ErrorKind::kNoSpace : ErrorKind::kInternal,
                        "copying the disk: ", Quote(error));
  }
  co_return MakeError(ErrorKind::kInternal, "QEMU did not finish copying the disk");
}

Task<> QemuMonitor::DropDiskCopy() {
  if (co_await Command("job-cancel", {{"id", kCopy}}))
    std::ignore = co_await AwaitDiskCopy(After(Qmp::kTimeout));
  co_await Attempt("job-dismiss", {{"id", kCopy}});
  co_await Attempt("blockdev-del", {{"node-name", kCopy}});
  co_await Attempt("remove-fd", {{"fdset-id", kCopySet}});
}

}  // namespace space::vmm
