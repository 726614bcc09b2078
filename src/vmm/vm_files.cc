#include "vmm/vm_files.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"

namespace space::vmm {
namespace {

constexpr std::string_view kDisk = "disk";

}  // namespace

Result<Fd> Reopen(const Fd& file, int flags) { return Open(DescriptorPath(file.get()), flags); }

Result<Fd> MakeOwnFile(const Jail& jail, std::string_view name) {
  TRY_ASSIGN(Fd file, Open(jail.Path(name), O_RDWR | O_CREAT | O_EXCL));
  // The VMM has another uid. The directory keeps everyone else out.
  TRY(CheckSystem(fchmod(file.get(), 0666), "opening up ", name));
  return file;
}

Result<Fd> MakeDisk(const Jail& jail, const Fd& from, Shape shape) {
  TRY_ASSIGN(Fd disk, MakeOwnFile(jail, kDisk));
  TRY(CopySparse(from.get(), disk.get()));
  TRY(CheckSystem(ftruncate(disk.get(), static_cast<off_t>(shape.disk_mib * kMiB)),
                  "sizing the disk"));
  return disk;
}

Result<> CopyDisk(const Jail& jail, const Fd& to) {
  TRY_ASSIGN(const Fd disk, Open(jail.Path(kDisk), O_RDONLY));
  return CopySparse(disk.get(), to.get());
}

}  // namespace space::vmm
