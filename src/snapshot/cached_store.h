// Keeps the blobs that were last used in a directory, in front of a store that others share.
//
// Put returns before the upload ends, and Get may return a blob that the origin has since lost. So
// a blob counts as stored only after Persist, which checks it at the origin. All other calls go
// straight to the origin. A full or broken cache makes no Get or Put fail.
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
