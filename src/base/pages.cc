#include "base/pages.h"

#include <unistd.h>

#include <cstring>

namespace space {

uint64_t Pages::Bytes() const {
  uint64_t bytes = 0;
  for (const Extent& extent : extents) bytes += extent.length;
  return bytes;
}

Result<> Pages::ForEach(const std::function<Result<>(uint64_t, std::string_view)>& visit) const {
  std::string buffer(256 * kKiB, '\0');
  for (const Extent& extent : extents) {
    for (uint64_t done = 0; done < extent.length;) {
      const size_t count = std::min(buffer.size(), extent.length - done);
      TRY(ReadAllAt(file.get(), std::span(buffer).first(count), extent.at + done));
      for (size_t at = 0; at < count; at += kPageBytes, done += kPageBytes)
        TRY(visit(extent.offset + done, std::string_view(buffer).substr(at, kPageBytes)));
    }
  }
  return Ok();
}

Result<Pages> DataPages(Fd file, uint64_t limit) {
  Pages pages{std::move(file)};
  for (uint64_t end = 0; end < limit;) {
    const off_t data = lseek(pages.file.get(), static_cast<off_t>(end), SEEK_DATA);
    if (data < 0 && errno == ENXIO) break;
    TRY(CheckSystem(data, "looking for data"));
    const off_t hole = lseek(pages.file.get(), data, SEEK_HOLE);
    TRY(CheckSystem(hole, "looking for a hole"));
    const uint64_t start = data / kPageBytes * kPageBytes;
    end = std::min(limit, (std::max(hole, data + 1) + kPageBytes - 1) / kPageBytes * kPageBytes);
    if (start < end) pages.extents.push_back({start, end - start, start});
  }
  return pages;
}

Result<> ReadAllAt(int file, std::span<char> into, uint64_t offset) {
  while (!into.empty()) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(pread(file, into.data(), into.size(), static_cast<off_t>(offset)));
    TRY(CheckSystem(count, "reading pages"));
    if (count == 0) return MakeError(ErrorKind::kInternal, "reading pages: they are gone");
    into = into.subspan(count);
    offset += count;
  }
  return Ok();
}

bool IsZero(std::string_view page) {
  return page.empty() ||
         (page[0] == 0 && std::memcmp(page.data(), page.data() + 1, page.size() - 1) == 0);
}

}  // namespace space
