// Reads a snapshot's pages back. The functions block.
#pragma once

#include "base/pages.h"
#include "snapshot/manifest.h"

namespace space::snapshot {

// Some of the pages that one chunk holds. Each extent is `at` a position in the chunk's body.
struct Piece {
  Chunk chunk;
  std::vector<Extent> extents;
};
// Chunks are smaller, but one page of a chunk may fill any number of places.
inline constexpr uint64_t kMostPieceBytes = 4 * kMiB;

// Where `map` has the pages in `only`, in the order of each piece's first page. Those that are not
// stored are left out.
std::vector<Piece> FindPieces(const Manifest& manifest, const PageMap& map, const Ranges& only);
// Writes each extent to its offset.
Result<> ReadPieces(const OrgBlobs& blobs, const std::vector<Piece>& pieces, const Destination& to);
// The same, but it writes zeros for the pieces whose chunks are damaged or missing, and returns how
// many bytes those are. It still fails if the store does.
Result<uint64_t> ReadPiecesOrZeros(const OrgBlobs& blobs, const std::vector<Piece>& pieces,
                                   const Destination& to);
// The pages that `map` has in a chunk.
Ranges StoredPages(const PageMap& map);

// Writes the pages of `map`, which is the manifest's memory or disk. Absent pages are left as they
// are.
Result<> ReadPages(const OrgBlobs& blobs, const Manifest& manifest, const PageMap& map,
                   const Destination& to);

// The chunk's blob, whose body has all of its pages.
Result<Blob> ReadChunk(const OrgBlobs& blobs, Chunk chunk);

// Whether all that the snapshot needs is there, and undamaged.
Result<> Verify(const OrgBlobs& blobs, const Manifest& manifest);

}  // namespace space::snapshot
