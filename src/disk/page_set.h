// A set of a disk's pages. It takes memory only for the parts of the disk where it has some.
//
// In a file it is a bitmap: page N is bit N % 8 of byte N / 8. That is part of the stored format.
#pragma once

#include <array>
#include <map>
#include <set>

#include "base/pages.h"

namespace space::disk {

class PageSet {
 public:
  // Ignores whatever the file has for pages past `disk_bytes`.
  static Result<PageSet> Load(const Fd& file, uint64_t disk_bytes);
  // Writes what has changed since Load or the last Store, and does not flush.
  Result<> Store(const Fd& file);
  bool is_stored() const { return changed_.empty(); }

  // Each takes every page that the bytes touch.
  void Add(uint64_t offset, uint64_t length) { Set(offset, length, true); }
  void Remove(uint64_t offset, uint64_t length) { Set(offset, length, false); }
  Ranges Within(uint64_t offset, uint64_t length) const;

  bool empty() const { return blocks_.empty(); }
  uint64_t FirstOffset() const;  // It must not be empty.

 private:
  using Block = std::array<uint64_t, kPageBytes / 8>;

  void Set(uint64_t offset, uint64_t length, bool member);

  std::map<uint64_t, Block> blocks_;  // None is all zeros.
  std::set<uint64_t> changed_;
};

}  // namespace space::disk
