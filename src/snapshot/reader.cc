#include "snapshot/reader.h"

#include <thread>

#include "base/pages.h"
#include "snapshot/parallel.h"

namespace space::snapshot {
namespace {

// A run of pages that are consecutive both in their chunk and in the output.
struct Copy {
  uint64_t page = 0;
  uint32_t slot = 0;
  uint32_t count = 0;
};

}  // namespace

Result<Blob> ReadChunk(const OrgBlobs& blobs, Chunk chunk) {
  TRY_ASSIGN(Blob blob, blobs.Get(chunk.id));
  if (blob.body.size() != chunk.pages * kPageBytes || blob.index.size() != chunk.pages * kHashBytes)
    return blobs.Damaged(chunk.id, "it is not a chunk of pages");
  return blob;
}

Result<> ReadPages(const OrgBlobs& blobs, const Manifest& manifest, const PageMap& map, int file,
                   uint64_t at) {
  std::vector<std::vector<Copy>> copies(manifest.chunks.size());
  const std::string zeros(kPageBytes, '\0');
  Result<> zeroed = Ok();
  map.ForEach([&](uint64_t page, Place place) {
    if (!place.is_stored()) {
      if (zeroed) zeroed = WriteAllAt(file, zeros, at + page * kPageBytes);
      return;
    }
    std::vector<Copy>& list = copies[place.chunk];
    if (!list.empty() && list.back().page + list.back().count == page &&
        list.back().slot + list.back().count == place.slot) {
      ++list.back().count;
    } else {
      list.push_back({page, place.slot, 1});
    }
  });
  TRY(zeroed);
  // Somebody is waiting for a wake, so this takes several cores.
  const size_t threads = std::min(std::thread::hardware_concurrency(), 8U);
  return InParallel(copies.size(), threads, [&](size_t index) -> Result<> {
    if (copies[index].empty()) return Ok();
    TRY_ASSIGN(const Blob chunk, ReadChunk(blobs, manifest.chunks[index]));
    for (const Copy& copy : copies[index]) {
      TRY(WriteAllAt(
          file,
          std::string_view(chunk.body).substr(copy.slot * kPageBytes, copy.count * kPageBytes),
          at + copy.page * kPageBytes));
    }
    return Ok();
  });
}

Result<> Verify(const OrgBlobs& blobs, const Manifest& manifest) {
  TRY(blobs.Get(manifest.devices));
  for (const Chunk chunk : manifest.chunks) TRY(ReadChunk(blobs, chunk));
  return Ok();
}

}  // namespace space::snapshot
