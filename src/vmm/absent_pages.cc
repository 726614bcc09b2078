#include "vmm/absent_pages.h"

#include <unistd.h>

#include "base/files.h"
#include "disk/page_set.h"
#include "vmm/vm_files.h"

namespace space::vmm {

Result<> MarkAbsent(const jail::Jail& jail, const Ranges& pages) {
  disk::PageSet set;
  for (const Extent& each : pages) set.Add(each.offset, each.length);
  TRY_ASSIGN(const Fd file, Open(jail.Path(kAbsentPages), O_WRONLY | O_CREAT | O_EXCL));
  return set.Store(file);
}

bool HasAbsentPages(const jail::Jail& jail) {
  return access(jail.Path(kAbsentPages).c_str(), F_OK) == 0 || errno != ENOENT;
}

Result<Ranges> ReadAbsentPages(const jail::Jail& jail) {
  TRY_ASSIGN(const Fd whole, OpenDisk(jail));
  TRY_ASSIGN(const uint64_t bytes, FileSize(whole.get()));
  TRY_ASSIGN(const Fd file, Open(jail.Path(kAbsentPages), O_RDONLY));
  TRY_ASSIGN(const disk::PageSet set, disk::PageSet::Load(file, bytes));
  return set.Within(0, bytes);
}

// Empty the list first. If a power cut brought it back, it would undo the guest's later writes.
Result<> ForgetAbsentPages(const jail::Jail& jail) {
  TRY_ASSIGN(const Fd file, Open(jail.Path(kAbsentPages), O_WRONLY | O_TRUNC));
  TRY(CheckSystem(fsync(file.get()), "flushing the list of absent pages"));
  return RemoveTree(jail.Path(kAbsentPages));
}

}  // namespace space::vmm
