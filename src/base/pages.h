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

uint64_t BytesOf(const std::vector<Extent>& extents);

// Adds `next` to extents that are in order, as part of the last one if it follows that in both
// ways.
inline void Extend(std::vector<Extent>* extents, const Extent& next) {
  Extent* last = extents->empty() ? nullptr : &extents->back();
  if (last != nullptr && last->offset + last->length == next.offset &&
      last->at + last->length == next.at) {
    last->length += next.length;
  } else {
    extents->push_back(next);
  }
}

struct Pages {
  Fd file;
  std::vector<Extent> extents;  // In order.

  uint64_t Bytes() const { return BytesOf(extents); }
  // The extents, cut into pieces of at most `most_bytes`.
  std::vector<Extent> Pieces(uint64_t most_bytes) const;
  // Stops at the first error of `visit`, which gets each page with its offset.
  Result<> ForEach(const std::function<Result<>(uint64_t, std::string_view)>& visit) const;
};

// Where the pages of a memory or disk are written.
struct Destination {
  int file = -1;
  std::vector<Extent> regions;  // If empty, each page goes to its own offset.
  // If set, it is tried first for each part, with the part's place in the file. It may be faster.
  std::function<bool(std::string_view, uint64_t)> shortcut;

  Result<> Write(std::string_view pages, uint64_t offset) const;
};

// Parts of a file, whose `at` equals their `offset`. They are in order, and never touch.
using Ranges = std::vector<Extent>;
// Adds a part that starts no earlier than the last one.
void Append(Ranges* ranges, uint64_t offset, uint64_t length);
Ranges Union(const Ranges& some, const Ranges& others);

// All but the holes of a sparse file, as far as `limit`.
Result<Pages> DataPages(Fd file, uint64_t limit);

// Fails if the file ends first.
Result<> ReadAllAt(int file, std::span<char> into, uint64_t offset);
bool IsZero(std::string_view page);

}  // namespace space
