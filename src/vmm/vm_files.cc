#include "vmm/vm_files.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"

namespace space::vmm {
namespace {

constexpr std::string_view kDisk = "disk";

}  // namespace

Result<Fd> Reopen(const Fd& file, int flags) { return Open(DescriptorPath(file.get()), flags); }

Async<Fd> MakeDisk(const Jail* jail, Fill fill, Shape shape) {
  CO_TRY_ASSIGN(Fd disk, Open(jail->Path(kDisk), O_RDWR | O_CREAT | O_EXCL));
  // The VMM has another uid, and opens it again by the descriptor. The directory keeps everyone
  // else out.
  CO_TRY(CheckSystem(fchmod(disk.get(), 0666), "opening up the disk"));
  CO_TRY(co_await fill(disk.get(), 0));
  CO_TRY(CheckSystem(ftruncate(disk.get(), static_cast<off_t>(shape.disk_mib * kMiB)),
                     "sizing the disk"));
  co_return disk;
}

Result<Fd> OpenDisk(const Jail& jail) { return Open(jail.Path(kDisk), O_RDONLY); }

Result<std::string> ReadDevices(const Fd& file) {
  TRY_ASSIGN(const uint64_t size, FileSize(file.get()));
  if (size > kMaxDevicesBytes) return MakeError(ErrorKind::kInternal, "the VMM saved too much");
  std::string state(size, '\0');
  TRY(ReadAllAt(file.get(), state, 0));
  return state;
}

}  // namespace space::vmm
