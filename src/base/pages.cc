#include "base/pages.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "base/files.h"

namespace space {

uint64_t BytesOf(const std::vector<Extent>& extents) {
  uint64_t bytes = 0;
  for (const Extent& extent : extents) bytes += extent.length;
  return bytes;
}

std::vector<Extent> Pages::Pieces(uint64_t most_bytes) const {
  std::vector<Extent> pieces;
  for (const auto& [offset, length, at] : extents) {
    for (uint64_t done = 0; done < length; done += most_bytes)
      pieces.push_back({offset + done, std::min(most_bytes, length - done), at + done});
  }
  return pieces;
}

Result<> Pages::ForEach(const std::function<Result<>(uint64_t, std::string_view)>& visit) const {
  std::string buffer(256 * kKiB, '\0');
  for (const Extent& piece : Pieces(buffer.size())) {
    TRY(ReadAllAt(file.get(), std::span(buffer).first(piece.length), piece.at));
    for (size_t at = 0; at < piece.length; at += kPageBytes)
      TRY(visit(piece.offset + at, std::string_view(buffer).substr(at, kPageBytes)));
  }
  return Ok();
}

Result<> Destination::Write(std::string_view pages, uint64_t offset) const {
  if (regions.empty()) return WriteAllAt(file, pages, offset);
  for (const Extent& region : regions) {
    const uint64_t skipped = offset - region.offset;
    if (offset < region.offset || skipped >= region.length) continue;
    const std::string_view part = pages.substr(0, region.length - skipped);
    if (!shortcut || !shortcut(part, region.at + skipped))
      TRY(WriteAllAt(file, part, region.at + skipped));
    pages.remove_prefix(part.size());
    offset += part.size();
  }
  return pages.empty() ? Ok() : MakeError(ErrorKind::kInternal, "a page has no place to go");
}

void Append(Ranges* ranges, uint64_t offset, uint64_t length) {
  if (ranges->empty() || ranges->back().offset + ranges->back().length < offset)
    ranges->push_back({offset, 0, offset});
  Extent& last = ranges->back();
  last.length = std::max(last.length, offset + length - last.offset);
}

Ranges Union(const Ranges& some, const Ranges& others) {
  std::vector<Extent> all;
  std::ranges::merge(some, others, std::back_inserter(all), {}, &Extent::offset, &Extent::offset);
  Ranges joined;
  for (const Extent& each : all) Append(&joined, each.offset, each.length);
  return joined;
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
