#include "vmm/disk_server.h"

#include "base/files.h"
#include "disk/page_set.h"
#include "disk/protocol.h"
#include "io/socket.h"
#include "vmm/absent_pages.h"
#include "vmm/vm_files.h"
#include "wire/packet.h"

namespace space::vmm {
namespace {

constexpr std::string_view kDiskSocket = "disk.sock";
// A request may wait behind a flush of the guest's.
constexpr Duration kDiskServerTimeout = 5min;

Async<std::string> AskDiskServer(AsyncFd* connection, std::string request, const Fd* file,
                                 Deadline deadline) {
  std::vector<int> fds;
  if (file != nullptr) fds.push_back(file->get());
  CO_TRY(SendMessage(connection->get(), request, fds));
  for (;;) {
    const Result<SocketMessage> reply = ReceiveMessage(connection->get(), disk::kMaxMessageBytes);
    if (reply && !reply->data.empty()) co_return wire::ParseReplyPacket(reply->data);
    if (reply || reply.error().kind != ErrorKind::kExhausted)
      co_return MakeError(ErrorKind::kUnavailable, "the sandbox's disk server has ended");
    CO_TRY(co_await connection->WaitReadable(deadline));
  }
}

}  // namespace

DiskServer::DiskServer(jail::Jails* jails, std::shared_ptr<jail::Jail> vmm)
    : jails_(jails),
      vmm_(std::move(vmm)),
      jail_(std::make_shared<jail::Jail>(jails,
                                         launcher::JailId{launcher::Role::kDisk, vmm_->vm()})) {}

Async<Fd> DiskServer::Start(Fd file, Shape shape) {
  CO_TRY_ASSIGN(auto mount, co_await jails_->MountFuseFile());
  CO_TRY_ASSIGN(jail_, jails_->Create({launcher::Role::kDisk, vmm_->vm()}));
  std::vector<Fd> fds;
  fds.push_back(std::move(mount.device));
  CO_TRY_ASSIGN(fds.emplace_back(), ListenUnix(jail_->Path(kDiskSocket), SOCK_SEQPACKET));
  fds.push_back(std::move(file));
  CO_TRY_ASSIGN(fds.emplace_back(), HasAbsentPages(*vmm_) ? Open(vmm_->Path(kAbsentPages), O_RDWR)
                                                          : MakeSealedFile("nothing", ""));
  // It is charged for the host's cache of the disk, as the VMM would otherwise be.
  const launcher::Limits limits = {.cpu_percent = 100,
                                   .memory_bytes = (shape.memory_mib + 256) * kMiB,
                                   .tasks = 1,
                                   .file_bytes = shape.disk_mib * kMiB};
  CO_TRY(co_await jail_->Start({"disk"}, std::move(fds), limits, false));
  // This waits for its answer. No guest has reached it yet.
  co_return co_await jails_->threads().Run([&] { return Reopen(mount.root, O_RDWR); });
}

Task<bool> DiskServer::Adopt() {
  if (!Exists(jail_->Path(""))) co_return false;
  std::ignore = co_await jail_->Adopt();  // If it has ended, so must its VM: see HasEnded.
  co_return true;
}

Result<AsyncFd> DiskServer::Connect() const {
  Result<Fd> socket = ConnectUnix(jail_->Path(kDiskSocket), SOCK_SEQPACKET);
  if (!socket) return socket.error().In("reaching the sandbox's disk server");
  return AsyncFd(jails_->executor(), std::move(*socket));
}

Async<> DiskServer::Command(std::string request, const Fd* file, Deadline deadline) {
  const Semaphore::Permit turn = co_await connections_.Acquire(kNever);
  CO_TRY_ASSIGN(AsyncFd connection, Connect());
  co_return (co_await AskDiskServer(&connection, std::move(request), file, deadline)).status();
}

Async<std::vector<Extent>> DiskServer::AwaitWanted(AsyncFd* connection) {
  CO_TRY_ASSIGN(const std::string payload,
                co_await AskDiskServer(connection, wire::RequestPacket(disk::AwaitWanted{}),
                                       nullptr, kNever));
  CO_TRY_ASSIGN(auto reply, wire::Decode<disk::AwaitWanted::Reply>(payload));
  co_return std::move(reply.wanted);
}

Async<> DiskServer::Supply(const Pages* pages) {
  return Command(wire::RequestPacket(disk::Supply{pages->extents}), &pages->file,
                 After(kDiskServerTimeout));
}

Async<> DiskServer::Flush() {
  return Command(wire::RequestPacket(disk::Flush{}), nullptr, After(kDiskServerTimeout));
}

// A request that timed out may yet be done, and would take writes that nobody then hears of.
Async<Fd> DiskServer::TakeWrites() {
  watching_ = false;
  CO_TRY_ASSIGN(Fd list, MakeMemoryFile("writes"));
  CO_TRY(
      co_await Command(wire::RequestPacket(disk::TakeWrites{}), &list, After(kDiskServerTimeout)));
  watching_ = true;
  co_return list;
}

Async<> DiskServer::WatchDisk() { co_return (co_await TakeWrites()).status(); }

Async<Ranges> DiskServer::TakeDiskWrites(uint64_t disk_bytes) {
  if (!watching_) co_return MakeError(ErrorKind::kConflict, "the disk is not being watched");
  CO_TRY_ASSIGN(const Fd list, co_await TakeWrites());
  co_return co_await jails_->threads().Run([&]() -> Result<Ranges> {
    TRY_ASSIGN(const disk::PageSet writes, disk::PageSet::Load(list, disk_bytes));
    return writes.Within(0, disk_bytes);
  });
}

Async<bool> DiskServer::BeginDiskCopy(const Fd* to, bool only_writes) {
  CO_TRY(co_await Command(wire::RequestPacket(disk::BeginCopy{only_writes}), to,
                          After(kDiskServerTimeout)));
  co_return true;
}

Async<> DiskServer::FinishDiskCopy(Deadline deadline) {
  const Result<> copied =
      co_await Command(wire::RequestPacket(disk::AwaitCopy{}), nullptr, deadline);
  co_return copied ? copied : copied.error().In("copying the disk");
}

Async<> TryDiskServer(jail::Jails* jails) {
  CO_TRY_ASSIGN(Fd file, MakeMemoryFile("trial"));
  CO_TRY_ASSIGN(const std::shared_ptr<jail::Jail> vmm, jails->Create());
  DiskServer server(jails, vmm);
  const Result<Fd> started = co_await server.Start(std::move(file), kSmallestShape);
  co_await vmm->Destroy();
  co_return started.status();
}

}  // namespace space::vmm
