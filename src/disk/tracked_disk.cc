#include "disk/tracked_disk.h"

#include <unistd.h>

#include "base/files.h"

namespace space::disk {
namespace {

// Small, because the VMM's next request waits behind each step.
constexpr uint64_t kCopyStepBytes = 256 * kKiB;

Result<> CopyBytes(const Fd& from, const Extent& extent, const Fd& to) {
  std::string bytes(extent.length, '\0');
  TRY(ReadAllAt(from.get(), bytes, extent.at));
  return WriteAllAt(to.get(), bytes, extent.offset);
}

}  // namespace

Result<TrackedDisk> TrackedDisk::Open(Fd file, Fd absent) {
  TrackedDisk disk;
  TRY_ASSIGN(disk.size_, FileSize(file.get()));
  TRY_ASSIGN(disk.absent_, PageSet::Load(absent, disk.size_));
  disk.file_ = std::move(file);
  disk.absent_file_ = std::move(absent);
  return disk;
}

Ranges TrackedDisk::Lacks(uint64_t offset, uint64_t length, bool to_write) const {
  if (!to_write || length == 0) return absent_.Within(offset, length);
  // A write needs only the pages that it covers in part.
  const auto cut_at = [&](uint64_t edge) { return absent_.Within(edge, edge % kPageBytes != 0); };
  return Union(cut_at(offset), cut_at(offset + length));
}

Result<> TrackedDisk::CheckAccess(uint64_t offset, uint64_t length, bool to_write) const {
  if (offset > size_ || length > size_ - offset)
    return MakeError(ErrorKind::kInvalid, "the disk ends before those bytes");
  if (Lacks(offset, length, to_write).empty()) return Ok();
  return MakeError(ErrorKind::kUnavailable, "those pages have not been supplied");
}

Result<> TrackedDisk::Read(uint64_t offset, std::span<char> into) const {
  TRY(CheckAccess(offset, into.size(), false));
  return ReadAllAt(file_.get(), into, offset);
}

Result<> TrackedDisk::Write(uint64_t offset, std::string_view bytes) {
  TRY(CheckAccess(offset, bytes.size(), true));
  CopyOut(offset, bytes.size());
  const Result<> done = WriteAllAt(file_.get(), bytes, offset);
  if (done) absent_.Remove(offset, bytes.size());
  // A write that fails may still have changed some pages. An absent one has no content to save.
  uint64_t start = offset;
  for (const Extent& gap : absent_.Within(offset, bytes.size())) {
    if (gap.offset > start) written_.Add(start, gap.offset - start);
    start = gap.offset + gap.length;
  }
  if (start < offset + bytes.size()) written_.Add(start, offset + bytes.size() - start);
  return done;
}

Result<> TrackedDisk::Flush() {
  const Result<> flushed = CheckSystem(fdatasync(file_.get()), "flushing the disk");
  if (absent_.is_stored()) return flushed;
  // Linux drops the pages that it failed to write, and the next flush succeeds without them.
  is_broken_ = is_broken_ || !flushed;
  if (is_broken_) return MakeError(ErrorKind::kInternal, "the host failed to flush the disk");
  PageSet stored = absent_;
  TRY(stored.Store(absent_file_));
  TRY(CheckSystem(fdatasync(absent_file_.get()), "flushing the list of absent pages"));
  absent_ = std::move(stored);
  return Ok();
}

// A write's failure is reported to one flush only, so this must not take it from the guest's.
Result<> TrackedDisk::FlushSupplied() { return absent_.is_stored() ? Ok() : Flush(); }

Result<> TrackedDisk::Supply(const Pages& pages) {
  for (const Extent& extent : pages.extents) {
    for (Extent part : absent_.Within(extent.offset, extent.length)) {
      part.at = extent.at + (part.offset - extent.offset);
      TRY(CopyBytes(pages.file, part, file_));
      absent_.Remove(part.offset, part.length);
      // Start writing them out now, or the guest's next flush would wait for all of them.
      sync_file_range(file_.get(), static_cast<off_t>(part.offset), static_cast<off_t>(part.length),
                      SYNC_FILE_RANGE_WRITE);
    }
  }
  return Ok();
}

Result<> TrackedDisk::TakeWrites(const Fd& into) {
  taken_ = std::exchange(written_, {});
  return taken_.Store(into);
}

Result<> TrackedDisk::BeginCopy(Fd to, bool only_writes) {
  PageSet pages = only_writes ? std::exchange(taken_, {}) : PageSet();
  if (!only_writes) {
    if (!absent_.empty()) return MakeError(ErrorKind::kConflict, "some pages are still absent");
    TRY_ASSIGN(Fd own, Duplicate(file_.get()));
    TRY_ASSIGN(const Pages data, DataPages(std::move(own), size_));
    for (const Extent& extent : data.extents) pages.Add(extent.offset, extent.length);
  }
  uncopied_ = std::move(pages);
  copy_ = std::move(to);
  copy_outcome_.reset();
  return Ok();
}

void TrackedDisk::ContinueCopy() {
  CopyOut(uncopied_.empty() ? 0 : uncopied_.FirstOffset(), kCopyStepBytes);
}

// If the copy fails, the guest's write goes ahead all the same.
void TrackedDisk::CopyOut(uint64_t offset, uint64_t length) {
  if (copy_outcome_) return;
  Result<> copied = Ok();
  for (const Extent& part : uncopied_.Within(offset, length)) {
    if (copied) copied = CopyBytes(file_, part, copy_);
  }
  uncopied_.Remove(offset, length);
  if (copied && !uncopied_.empty()) return;
  copy_outcome_ = copied;
  uncopied_ = {};
  copy_.Reset();
}

}  // namespace space::disk
