// Keeps the blobs that were last used in a directory, in front of a store that others share.
//
// Put returns while the blob is still on its way, and Get may find one that the origin has lost
// since. So nothing counts as stored before Persist, which makes sure of each blob at the origin.
// All other calls go straight there. A cache that is full or broken fails no Get or Put.
#pragma once

#include "snapshot/blob_store.h"

namespace space::snapshot {

struct CacheOptions {
  std::string directory;  // Only one cache may have it open. What is in it is kept.
  uint64_t bytes = 10 * kGiB;
};

// All but the last only grow.
struct CacheCounters {
  uint64_t hits = 0;
  uint64_t fetches = 0;
  uint64_t fetched_bytes = 0;
  uint64_t uploaded_bytes = 0;
  uint64_t evictions = 0;
  uint64_t held_bytes = 0;
};

class CachedStore : public BlobStore {
 public:
  virtual CacheCounters Counters() const = 0;
};

// `origin` must outlive it.
Result<std::unique_ptr<CachedStore>> OpenCachedStore(BlobStore* origin, CacheOptions options);

}  // namespace space::snapshot
