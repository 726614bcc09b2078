#include "tar/content.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/fd.h"
#include "base/units.h"

namespace space::tar {
namespace {

constexpr size_t kMaxExtents = 100'000;  // Later holes count as data.

// Succeeds on a file system that does not support reserving space.
Result<> Reserve(int file, off_t start, off_t size) {
  if (size <= 0 || fallocate(file, FALLOC_FL_KEEP_SIZE, start, size) == 0) return Ok();
  return errno == ENOSPC || errno == EDQUOT ? SystemError("reserving room") : Ok();
}

// Truncating a file to its own size frees what is reserved past its end.
void Unreserve(int file) {
  if (struct stat now{}; fstat(file, &now) == 0) std::ignore = ftruncate(file, now.st_size);
}

Result<> Replace(int from, const struct stat& source, int to) {
  const std::vector<Extent> extents = FindData(from, source);
  // Truncate first, or a failure would leave a mix of old and new content that looks whole.
  // Truncating frees the reserved space, so reserve it again at once.
  TRY(CheckSystem(ftruncate(to, 0), "truncating"));
  for (const Extent& data : extents) TRY(Reserve(to, data.start, data.end - data.start));
  std::string piece(256 * kKiB, '\0');
  for (const Extent& data : extents) {
    for (off_t at = data.start; at < data.end;) {
      const ssize_t count =
          pread(from, piece.data(), std::min(std::ssize(piece), data.end - at), at);
      if (count <= 0) return ErrnoError(count < 0 ? errno : EIO, "reading the new content");
      TRY(WriteAllAt(to, std::string_view(piece).substr(0, count), at));
      at += count;
    }
  }
  return CheckSystem(ftruncate(to, source.st_size), "sizing");
}

}  // namespace

std::vector<Extent> FindData(int file, const struct stat& status) {
  const off_t size = status.st_size;
  if (status.st_blocks * S_BLKSIZE >= size) return {{0, size}};
  std::vector<Extent> extents;
  for (off_t at = 0; at < size; at = extents.back().end) {
    const off_t start = lseek(file, at, SEEK_DATA);
    if ((start < 0 && errno == ENXIO) || start >= size) break;
    const off_t end = start < 0 ? -1 : lseek(file, start, SEEK_HOLE);
    const bool is_known = end > start && extents.size() < kMaxExtents;
    extents.push_back(is_known ? Extent{start, std::min(end, size)} : Extent{at, size});
  }
  if (extents.empty()) extents.push_back({size, size});
  return extents;
}

Result<> Rewrite(int from, int to) {
  struct stat source{};
  struct stat old{};
  TRY(CheckSystem(fstat(from, &source), "fstat"));
  TRY(CheckSystem(fstat(to, &old), "fstat"));
  if (Result<> reserved = Reserve(to, old.st_size, (source.st_blocks - old.st_blocks) * S_BLKSIZE);
      !reserved) {
    Unreserve(to);
    futimens(to, std::array{old.st_atim, old.st_mtim}.data());
    return reserved;
  }
  Result<> replaced = Replace(from, source, to);
  if (!replaced) Unreserve(to);
  return replaced;
}

}  // namespace space::tar
