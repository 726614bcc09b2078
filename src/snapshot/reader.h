// Reads a snapshot's pages back. The functions block.
#pragma once

#include "base/pages.h"
#include "snapshot/manifest.h"

namespace space::snapshot {

// Writes the pages of `map`, which is the manifest's memory or disk. Absent pages are left as they
// are.
Result<> ReadPages(const OrgBlobs& blobs, const Manifest& manifest, const PageMap& map,
                   const Destination& to);

// The chunk's blob, whose body has all of its pages.
Result<Blob> ReadChunk(const OrgBlobs& blobs, Chunk chunk);

// Whether all that the snapshot needs is there, and undamaged.
Result<> Verify(const OrgBlobs& blobs, const Manifest& manifest);

}  // namespace space::snapshot
