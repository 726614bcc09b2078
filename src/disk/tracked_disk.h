// A guest's disk file, with what a VMM cannot do for itself. It notes which pages are written, it
// makes a copy of one instant while writes go on, and it lets pages arrive after the guest has
// begun to run. The functions block.
//
// A page is absent until it is supplied or overwritten. The stored set of absent pages loses one
// only after the page's content has been flushed. So after any crash, filling in that set's pages
// gives a disk with every write that was flushed.
#pragma once

#include <optional>

#include "disk/page_set.h"

namespace space::disk {

class TrackedDisk {
 public:
  // `absent` is a stored PageSet, and may be empty.
  static Result<TrackedDisk> Open(Fd file, Fd absent);

  uint64_t size() const { return size_; }

  // The absent pages that must be supplied before these bytes can be read, or written.
  Ranges Lacks(uint64_t offset, uint64_t length, bool to_write) const;
  // Both fail if pages are lacking, or if the bytes are not all on the disk.
  Result<> Read(uint64_t offset, std::span<char> into) const;
  Result<> Write(uint64_t offset, std::string_view bytes);
  Result<> Flush();
  // Pages that were supplied may be lost. Nothing more may be served: only the stored set is right.
  bool is_broken() const { return is_broken_; }

  // See protocol.h.
  Result<> FlushSupplied();
  Result<> Supply(const Pages& pages);
  Result<> TakeWrites(const Fd& into);
  Result<> BeginCopy(Fd to, bool only_writes);
  // Does a little more of the copy, if one is under way.
  void ContinueCopy();
  // Nothing while it is under way.
  const std::optional<Result<>>& copy_outcome() const { return copy_outcome_; }

 private:
  Result<> CheckAccess(uint64_t offset, uint64_t length, bool to_write) const;
  void CopyOut(uint64_t offset, uint64_t length);

  Fd file_;
  Fd absent_file_;
  uint64_t size_ = 0;
  PageSet absent_;
  PageSet written_;
  PageSet taken_;
  PageSet uncopied_;
  Fd copy_;
  std::optional<Result<>> copy_outcome_ = MakeError(ErrorKind::kConflict, "no copy was begun");
  bool is_broken_ = false;
};

}  // namespace space::disk
