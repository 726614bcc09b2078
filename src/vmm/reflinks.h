// Finds what has changed in a file by comparing where two reflinks of it keep their blocks. While
// the older one exists, a write must go to a new block. The functions block.
#pragma once

#include "base/pages.h"

namespace space::vmm {

// Makes the empty file `to` share the blocks of `from`. False if the file system cannot.
bool Reflink(const Fd& from, const Fd& to);
// True on XFS and btrfs, where an address is known to name one block.
bool CanCompare(const Fd& file);
// All that may differ in the first `bytes`, in whole pages. Nothing may write to either file.
Result<Ranges> Compare(const Fd& before, const Fd& after, uint64_t bytes);

// Consecutive blocks of a file, as FIEMAP reports them.
struct Blocks {
  uint64_t offset = 0;
  uint64_t length = 0;
  uint64_t address = 0;
  uint32_t flags = 0;

  bool operator==(const Blocks&) const = default;
};

// Compare, for lists of blocks.
Ranges Differences(const std::vector<Blocks>& before, const std::vector<Blocks>& after,
                   uint64_t bytes);

}  // namespace space::vmm
