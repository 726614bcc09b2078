// Finds what has changed in a file by comparing where two reflinks of it keep their blocks. While
// the older one exists, a write must go to a new block. The functions block.
#pragma once

#include "base/pages.h"

namespace space::vmm {

// Consecutive blocks of a file, as FIEMAP reports them.
struct Blocks {
  uint64_t offset = 0;
  uint64_t length = 0;
  uint64_t address = 0;
  uint32_t flags = 0;

  bool operator==(const Blocks&) const = default;
};

// Fails unless the file is on XFS or btrfs, where an address is known to name one block.
Result<std::vector<Blocks>> ListBlocks(const Fd& file);
// All that may differ, in whole pages.
Ranges Differences(const std::vector<Blocks>& before, const std::vector<Blocks>& after);

}  // namespace space::vmm
