#include "snapshot/reader.h"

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

Result<> ReadPages(const OrgBlobs& blobs, const Manifest& manifest, const PageMap& map,
                   const Destination& to) {
  std::vector<std::vector<Copy>> copies(manifest.chunks.size());
  const std::string zeros(kPageBytes, '\0');
  Result<> zeroed = Ok();
  map.ForEach([&](uint64_t page, Place place) {
    if (!place.is_stored()) {
      if (zeroed) zeroed = to.Write(zeros, page * kPageBytes);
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
  return InParallel(copies.size(), ThreadsForOneSnapshot(), [&](size_t index) -> Result<> {
    if (copies[index].empty()) return Ok();
    TRY_ASSIGN(const Blob chunk, ReadChunk(blobs, manifest.chunks[index]));
    for (const Copy& copy : copies[index]) {
      TRY(to.Write(
          std::string_view(chunk.body).substr(copy.slot * kPageBytes, copy.count * kPageBytes),
          copy.page * kPageBytes));
    }
    return Ok();
  });
}

Result<> Verify(const OrgBlobs& blobs, const Manifest& manifest) {
  TRY(blobs.Get(manifest.devices));
  return InParallel(manifest.chunks.size(), ThreadsForOneSnapshot(),
                    [&](size_t i) { return ReadChunk(blobs, manifest.chunks[i]).status(); });
}

}  // namespace space::snapshot
