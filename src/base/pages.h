// Parts of a VM's memory or disk, and where they can be read. The functions block.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "base/fd.h"
#include "base/units.h"

namespace space {

inline constexpr uint64_t kPageBytes = 4 * kKiB;

// Whole pages.
struct Extent {
  uint64_t offset = 0;  // In the memory or disk.
  uint64_t length = 0;
  uint64_t at = 0;  // In the file that holds them.

  bool operator==(const Extent&) const = default;
};

struct Pages {
  Fd file;
  std::vector<Extent> extents;  // In order.

  uint64_t Bytes() const;
  // Stops at the first error of `visit`, which gets each page with its offset.
  Result<> ForEach(const std::function<Result<>(uint64_t, std::string_view)>& visit) const;
};

// All but the holes of a sparse file, as far as `limit`.
Result<Pages> DataPages(Fd file, uint64_t limit);

// Fails if the file ends first.
Result<> ReadAllAt(int file, std::span<char> into, uint64_t offset);
bool IsZero(std::string_view page);

}  // namespace space
