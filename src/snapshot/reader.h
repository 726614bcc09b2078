// Reads a snapshot's pages back. The functions block.
#pragma once

#include "snapshot/manifest.h"

namespace space::snapshot {

// Writes the pages of `map`, which is the manifest's memory or disk, into `file` from the offset
// `at`. Absent pages are left as they are.
Result<> ReadPages(const OrgBlobs& blobs, const Manifest& manifest, const PageMap& map, int file,
                   uint64_t at);

// The chunk's blob, whose body has all of its pages.
Result<Blob> ReadChunk(const OrgBlobs& blobs, Chunk chunk);

// Whether all that the snapshot needs is there, and undamaged.
Result<> Verify(const OrgBlobs& blobs, const Manifest& manifest);

}  // namespace space::snapshot
