// Whatever sees a guest's writes to its disk: its VMM, or a disk server. The defaults are those of
// a VMM that notes nothing.
#pragma once

#include "base/pages.h"
#include "io/task.h"

namespace space::vmm {

class DiskTracker {
 public:
  virtual ~DiskTracker() = default;

  // The second returns the writes since either was last called, or fails if it does not know them
  // all. The VM must be paused.
  virtual Async<> WatchDisk() { co_return Unsupported(); }
  virtual Async<Ranges> TakeDiskWrites(uint64_t /*disk_bytes*/) { co_return Unsupported(); }
  // Copies all of the disk, or only what TakeDiskWrites has just returned, while the guest runs.
  // False if it cannot.
  virtual Async<bool> BeginDiskCopy(const Fd* /*to*/, bool /*only_writes*/) { co_return false; }
  // Call it after each BeginDiskCopy that did not return false, even one that failed.
  virtual Async<> FinishDiskCopy(Deadline /*deadline*/) { co_return Ok(); }

 private:
  static Error Unsupported() {
    return MakeError(ErrorKind::kUnsupported, "this VMM does not note its disk's writes");
  }
};

}  // namespace space::vmm
