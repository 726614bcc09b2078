// Makes a FUSE file system whose root is its one file. It is attached nowhere, so only descriptors
// reach it, and it goes with the last of them. It needs root.
#pragma once

#include "base/fd.h"

namespace space::launcher {

struct FuseMount {
  Fd device;  // For the process that serves it. It does not block.
  Fd root;    // Only a path, which must be opened again.
};

Result<FuseMount> MakeFuseMount();

}  // namespace space::launcher
