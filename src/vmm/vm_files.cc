#include "vmm/vm_files.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"

namespace space::vmm {
namespace {

constexpr std::string_view kDisk = "disk";

}  // namespace

Result<Fd> Reopen(const Fd& file, int flags) { return Open(DescriptorPath(file.get()), flags); }

Result<Fd> MakeDisk(const Jail& jail, const Fd& from, Shape shape) {
  TRY_ASSIGN(Fd disk, Open(jail.Path(kDisk), O_RDWR | O_CREAT | O_EXCL));
  TRY(CopySparse(from.get(), disk.get()));
  TRY(CheckSystem(ftruncate(disk.get(), static_cast<off_t>(shape.disk_mib * kMiB)),
                  "sizing the disk"));
  // A VMM may open its descriptor again, under its own uid. The directory keeps everyone else out.
  TRY(CheckSystem(fchmod(disk.get(), 0666), "opening up the disk"));
  return disk;
}

Result<> CopyDisk(const Jail& jail, const Fd& to) {
  TRY_ASSIGN(const Fd disk, Open(jail.Path(kDisk), O_RDONLY));
  return CopySparse(disk.get(), to.get());
}

}  // namespace space::vmm
