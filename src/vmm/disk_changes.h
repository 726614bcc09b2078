// Knows which parts of a VM's disk have changed since it was last saved, so that a save reads only
// those. It asks the VM's disk server, if there is one. Otherwise it compares reflinks where the
// file system has them, or else asks the VMM.
//
// Whenever it may have missed a write, as after a restart of the server, it says that it does not
// know. The next save then reads all of the disk.
#pragma once

#include "base/pages.h"
#include "jail/jails.h"

namespace space::vmm {

class Vm;

class DiskChanges {
 public:
  DiskChanges(jail::Jails* jails, Vm* vm) : jails_(jails), vm_(vm) {}

  // For a disk that equals a stored snapshot's, before its guest first runs.
  Task<> StartAsSaved();

  struct Found {
    std::optional<Ranges> unsaved;  // Nothing if they are not known.
    bool from_vmm = false;          // They are just what TakeDiskWrites returned.
    Fd reflink;                     // Of the disk as it is now, if there can be one.
  };
  // The VM must be paused.
  Async<Found> Find(uint64_t disk_bytes);
  // The disk has been stored as the last Find saw it.
  void MarkSaved();
  // Frees the old blocks that it keeps for comparing, at the price of a slower save.
  Task<> FreeSpace();
  // If not, the next save will read all of the disk.
  bool are_known() const { return unsaved_.has_value(); }
  bool holds_space() const { return static_cast<bool>(baseline_); }

 private:
  // Empty if the file system has no reflinks.
  Async<Fd> Reflink();

  jail::Jails* jails_;
  Vm* vm_;
  Fd baseline_;                    // A reflink from the last Find, if it can be compared.
  std::optional<Ranges> unsaved_;  // Up to the last Find.
};

}  // namespace space::vmm
