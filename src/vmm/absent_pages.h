// The pages that a VM's disk has not yet been given from a snapshot. See disk/tracked_disk.h.
//
// While a disk has any, nothing may read its file as a whole. The functions block.
#pragma once

#include "base/pages.h"
#include "jail/jails.h"

namespace space::vmm {

inline constexpr std::string_view kAbsentPages = "disk-absent";

// For a new disk. It survives a power cut after PersistDisk.
Result<> MarkAbsent(const jail::Jail& jail, const Ranges& pages);
bool HasAbsentPages(const jail::Jail& jail);
// All that are absent, and perhaps some that have been supplied or overwritten but not flushed.
Result<Ranges> ReadAbsentPages(const jail::Jail& jail);
// Call it once they are all in the disk's file, and flushed.
Result<> ForgetAbsentPages(const jail::Jail& jail);

}  // namespace space::vmm
