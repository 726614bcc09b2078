// The files that every VMM is given. These block.
#pragma once

#include <string>

#include "base/shape.h"
#include "vmm/jails.h"

namespace space::vmm {

// A copy of a descriptor shares its offset and flags, so one VMM could disturb the others.
Result<Fd> Reopen(const Fd& file, int flags);

// An empty file in the VM's directory, which its VMM can open again by the descriptor.
Result<Fd> MakeOwnFile(const Jail& jail, std::string_view name);
// The VM's own disk: a copy of `from`, grown to the shape's size.
Result<Fd> MakeDisk(const Jail& jail, const Fd& from, Shape shape);
Result<> CopyDisk(const Jail& jail, const Fd& to);

}  // namespace space::vmm
