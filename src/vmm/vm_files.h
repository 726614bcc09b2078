// The files that every VMM is given.
#pragma once

#include <string>

#include "vmm/vmm.h"

namespace space::vmm {

// A copy of a descriptor shares its offset and flags, so one VMM could disturb the others.
Result<Fd> Reopen(const Fd& file, int flags);
Result<> Resize(const Fd& file, uint64_t bytes, std::string_view what);

// The VM's own disk, of the shape's size. With no `fill` it is empty, or what ShareDisk gave it.
Async<Fd> MakeDisk(const jail::Jail* jail, Fill fill, Shape shape);
Result<Fd> OpenDisk(const jail::Jail& jail);
bool HasDisk(const jail::Jail& jail);
uint64_t DiskBytesInUse(const jail::Jail& jail);
// Gives `to` the very disk of `from`, which keeps it too. The VMM of `from` must have ended.
Result<> ShareDisk(const jail::Jail& from, const jail::Jail& to);
// Afterwards the disk survives a power cut, and so does its name. It blocks.
Result<> PersistDisk(const jail::Jail& jail);

// Sets some of the host's disk aside for the VM, and gives it back. FreeReserve blocks.
Result<> TakeReserve(const jail::Jail& jail);
Result<> FreeReserve(const jail::Jail& jail);
// Frees all of the VM's own disk, which reads as zeros from then on. It blocks.
Result<> EraseDisk(const jail::Jail& jail);

// Whether the memory that the VM was restored from is in no stored snapshot, so that its changes
// alone would not be enough to save it. A later server can tell too.
Result<> SetUnstored(const jail::Jail& jail, bool unstored);
bool IsUnstored(const jail::Jail& jail);

// Adds a descriptor for each slot to `fds`, after fillers that bring the first to the number
// `first`, and lets `limits` allow for the drives. It does nothing for a VM without slots.
Result<> AddSlots(const jail::Jail& jail, Slots slots, const runtime::Drives& drives, int first,
                  std::vector<Fd>* fds, launcher::Limits* limits);
// Also of a VM that an earlier server started.
Slots SlotsOf(const jail::Jail& jail);

// What a VMM has saved into a memory file.
Result<std::string> ReadDevices(const Fd& file);

}  // namespace space::vmm
