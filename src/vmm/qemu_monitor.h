// The commands that the server sends to one QEMU, one at a time. It connects on demand.
#pragma once

#include <memory>

#include "base/pages.h"
#include "vmm/qmp.h"

namespace space::vmm {

class QemuMonitor {
 public:
  QemuMonitor(Executor executor, std::string socket_path)
      : executor_(std::move(executor)), socket_path_(std::move(socket_path)) {}

  Async<> Command(std::string name, json::object arguments = {}, int fd = -1,
                  Duration timeout = Qmp::kTimeout);
  // Such as "running".
  Async<std::string> Status(Duration timeout);

  // Call these two in order, on a QEMU that waits for a snapshot.
  Async<> ExpectDevices();
  Async<> LoadDevices(std::string_view state);

  // Returns the file that SaveDevices writes to, while the VM is paused.
  Async<Fd> AddDevicesFile();
  Async<> SaveDevices();
  Task<> RemoveDevicesFile();

  // See Vm. TakeDiskWrites listens at `socket_path` for a moment.
  Async<> WatchDisk();
  Async<Ranges> TakeDiskWrites(std::string socket_path, uint64_t disk_bytes);
  // Undoes what those two did, for this server or for an earlier one.
  Task<> StopWatchingDisk();

  // Copies the disk as it is now, whatever the guest writes meanwhile. `to` has the same size.
  Async<> BeginDiskCopy(const Fd* to, bool only_writes);
  Async<> AwaitDiskCopy(Deadline deadline);
  // Cancels and removes the disk copy, if there is one.
  Task<> DropDiskCopy();

 private:
  Async<json::value> Query(std::string name, json::object arguments, int fd, Duration timeout);
  // For removing what may not be there.
  Task<> Attempt(std::string name, json::object arguments);

  Executor executor_;
  std::string socket_path_;
  std::unique_ptr<Qmp> qmp_;
  Semaphore talking_{1};
};

}  // namespace space::vmm
