#include "vmm/reflinks.h"

#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>

#include <algorithm>

namespace space::vmm {
namespace {

// Walks one list of blocks from its start to its end.
class BlockCursor {
 public:
  explicit BlockCursor(std::span<const Blocks> list) : rest_(list) {}

  // Those that hold `offset`, or null in a hole. Lowers `until` to where the answer changes.
  const Blocks* At(uint64_t offset, uint64_t* until) {
    while (!rest_.empty() && rest_[0].offset + rest_[0].length <= offset) rest_ = rest_.subspan(1);
    if (rest_.empty()) return nullptr;
    const Blocks& next = rest_[0];
    const bool inside = next.offset <= offset;
    *until = std::min(*until, inside ? next.offset + next.length : next.offset);
    return inside ? &next : nullptr;
  }

 private:
  std::span<const Blocks> rest_;
};

bool HoldTheSame(const Blocks* one, const Blocks* other) {
  if (one == nullptr || other == nullptr) return one == other;
  if (one->flags != other->flags) return false;
  // The address of compressed blocks is not that of any one of them.
  if (one->flags == FIEMAP_EXTENT_ENCODED) return *one == *other;
  return (one->flags & ~FIEMAP_EXTENT_UNWRITTEN) == 0 &&
         one->address - one->offset == other->address - other->offset;
}

Result<std::vector<Blocks>> ListBlocks(const Fd& file) {
  constexpr uint32_t kAtOnce = 1024;
  std::vector<uint64_t> buffer((sizeof(fiemap) + kAtOnce * sizeof(fiemap_extent)) / 8);
  auto* const map = reinterpret_cast<fiemap*>(buffer.data());
  std::vector<Blocks> list;
  for (uint64_t start = 0;; start = list.back().offset + list.back().length) {
    *map = {.fm_start = start, .fm_length = FIEMAP_MAX_OFFSET, .fm_extent_count = kAtOnce};
    TRY(CheckSystem(ioctl(file.get(), FS_IOC_FIEMAP, map), "listing the disk's blocks"));
    for (const fiemap_extent& each : std::span(map->fm_extents, map->fm_mapped_extents)) {
      constexpr uint32_t kIncidental = FIEMAP_EXTENT_LAST | FIEMAP_EXTENT_SHARED;
      list.push_back(
          {each.fe_logical, each.fe_length, each.fe_physical, each.fe_flags & ~kIncidental});
    }
    if (map->fm_mapped_extents < kAtOnce) return list;
  }
}

}  // namespace

bool Reflink(const Fd& from, const Fd& to) { return ioctl(to.get(), FICLONE, from.get()) == 0; }

bool CanCompare(const Fd& file) {
  struct statfs system{};
  return fstatfs(file.get(), &system) == 0 &&
         (system.f_type == XFS_SUPER_MAGIC || system.f_type == BTRFS_SUPER_MAGIC);
}

// An older list would not do: btrfs moves blocks when it balances, and reuses their addresses.
Result<Ranges> Compare(const Fd& before, const Fd& after, uint64_t bytes) {
  TRY_ASSIGN(const std::vector<Blocks> old_ones, ListBlocks(before));
  TRY_ASSIGN(const std::vector<Blocks> new_ones, ListBlocks(after));
  return Differences(old_ones, new_ones, bytes);
}

Ranges Differences(const std::vector<Blocks>& before, const std::vector<Blocks>& after,
                   uint64_t bytes) {
  Ranges ranges;
  BlockCursor old_ones(before);
  BlockCursor new_ones(after);
  for (uint64_t offset = 0, until = 0; offset < bytes; offset = until) {
    until = bytes;
    const Blocks* old_one = old_ones.At(offset, &until);
    if (HoldTheSame(old_one, new_ones.At(offset, &until))) continue;
    const uint64_t start = offset / kPageBytes * kPageBytes;
    Append(&ranges, start, (until - start + kPageBytes - 1) / kPageBytes * kPageBytes);
  }
  return ranges;
}

}  // namespace space::vmm
