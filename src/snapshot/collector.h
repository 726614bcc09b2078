// Removes the blobs that no snapshot needs, while other snapshots are being written.
//
// A blob is kept if a root reaches it, or if a writer has held it at any time since the round
// began. A writer holds the blobs that it puts until its manifest is a root. Blobs that it reuses
// from an earlier snapshot are safe as long as that snapshot stays a root.
#pragma once

#include <map>
#include <mutex>
#include <set>

#include "snapshot/blob.h"
#include "snapshot/blob_store.h"

namespace space::snapshot {

// Returns the manifests `roots` and every blob that they need. It blocks.
Result<std::set<BlobId>> Reach(BlobStore* store, const std::string& folder,
                               const std::vector<BlobId>& roots);

// For one machine: snapshot/garbage.h is for a cluster. May be used from any thread.
class Collector {
 public:
  class Lease {
   public:
    explicit Lease(Collector* collector) : collector_(collector) {}
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    // Call this before checking whether the blob exists.
    void Hold(BlobId id);
    const std::vector<BlobId>& held() const { return held_; }

   private:
    Collector* collector_;
    std::vector<BlobId> held_;
  };

  // One garbage collection. Begin it before reading the roots, and run only one at a time.
  class Round {
   public:
    explicit Round(Collector* collector);
    Round(const Round&) = delete;
    Round& operator=(const Round&) = delete;
    ~Round();

    // Removes nothing if it cannot read all the links from `roots`, which are manifests.
    Result<> Sweep(BlobStore* store, const std::string& folder, const std::vector<BlobId>& roots);

   private:
    Collector* collector_;
  };

 private:
  void ReleaseEnded();

  std::mutex mutex_;
  bool collecting_ = false;
  std::map<BlobId, int> held_;
  std::vector<BlobId> ended_;  // Held by leases that ended during this round.
};

}  // namespace space::snapshot
