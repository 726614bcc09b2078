#include "snapshot/reader.h"

#include <atomic>

#include "base/reasons.h"
#include "snapshot/parallel.h"

namespace space::snapshot {
namespace {

Result<> WritePiece(const Piece& piece, std::string_view body, const Destination& to) {
  for (const Extent& each : piece.extents)
    TRY(to.Write(body.substr(each.at, each.length), each.offset));
  return Ok();
}

}  // namespace

Result<Blob> ReadChunk(const OrgBlobs& blobs, Chunk chunk) {
  TRY_ASSIGN(Blob blob, blobs.Get(chunk.id));
  if (blob.body.size() != chunk.pages * kPageBytes || blob.index.size() != chunk.pages * kHashBytes)
    return blobs.Damaged(chunk.id, "it is not a chunk of pages");
  return blob;
}

std::vector<Piece> FindPieces(const Manifest& manifest, const PageMap& map, const Ranges& only) {
  struct Filling {
    size_t piece = 0;
    uint64_t bytes = kMostPieceBytes;
  };
  std::vector<Filling> by_chunk(manifest.chunks.size());
  std::vector<Piece> pieces;
  auto range = only.begin();
  map.ForEach([&](uint64_t page, Place place) {
    const Extent next{page * kPageBytes, kPageBytes, place.slot * kPageBytes};
    while (range != only.end() && range->offset + range->length <= next.offset) ++range;
    if (!place.is_stored() || range == only.end() || next.offset < range->offset) return;
    Filling& filling = by_chunk[place.chunk];
    if (filling.bytes == kMostPieceBytes) {
      filling = {pieces.size(), 0};
      pieces.push_back({manifest.chunks[place.chunk]});
    }
    filling.bytes += kPageBytes;
    Extend(&pieces[filling.piece].extents, next);
  });
  return pieces;
}

Result<> ReadPieces(const OrgBlobs& blobs, const std::vector<Piece>& pieces,
                    const Destination& to) {
  return InParallel(pieces.size(), ThreadsForOneSnapshot(), [&](size_t index) -> Result<> {
    TRY_ASSIGN(const Blob chunk, ReadChunk(blobs, pieces[index].chunk));
    return WritePiece(pieces[index], chunk.body, to);
  });
}

Result<uint64_t> ReadPiecesOrZeros(const OrgBlobs& blobs, const std::vector<Piece>& pieces,
                                   const Destination& to) {
  std::atomic<uint64_t> lost = 0;
  const auto read = [&](size_t index) -> Result<> {
    const Piece& piece = pieces[index];
    const Result<Blob> chunk = ReadChunk(blobs, piece.chunk);
    if (chunk) return WritePiece(piece, chunk->body, to);
    if (!chunk.error().Is(reason::kSnapshotDamaged)) return chunk.error();
    lost += BytesOf(piece.extents);
    return WritePiece(piece, std::string(piece.chunk.pages * kPageBytes, '\0'), to);
  };
  TRY(InParallel(pieces.size(), ThreadsForOneSnapshot(), read));
  return lost.load();
}

Ranges StoredPages(const PageMap& map) {
  Ranges ranges;
  map.ForEach([&](uint64_t page, Place place) {
    if (place.is_stored()) Append(&ranges, page * kPageBytes, kPageBytes);
  });
  return ranges;
}

Result<> ReadPages(const OrgBlobs& blobs, const Manifest& manifest, const PageMap& map,
                   const Destination& to) {
  const std::string zeros(kPageBytes, '\0');
  Result<> zeroed = Ok();
  map.ForEach([&](uint64_t page, Place place) {
    if (zeroed && !place.is_stored()) zeroed = to.Write(zeros, page * kPageBytes);
  });
  TRY(zeroed);
  return ReadPieces(blobs, FindPieces(manifest, map, {{0, UINT64_MAX}}), to);
}

Result<> Verify(const OrgBlobs& blobs, const Manifest& manifest) {
  TRY(blobs.Get(manifest.devices));
  return InParallel(manifest.chunks.size(), ThreadsForOneSnapshot(),
                    [&](size_t i) { return ReadChunk(blobs, manifest.chunks[i]).status(); });
}

}  // namespace space::snapshot
