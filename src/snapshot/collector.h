// Removes the blobs that no snapshot needs, while other snapshots are being written.
//
// A blob is safe if a root reaches it, or if a writer has held it at any time since before the
// roots were read. A writer holds what it puts until its manifest has become a root. What it takes
// over from an earlier snapshot is safe as long as that one stays a root meanwhile.
#pragma once

#include <map>
#include <mutex>
#include <set>

#include "snapshot/blob.h"
#include "snapshot/blob_store.h"

namespace space::snapshot {

// The manifests `roots`, and all that they need. It blocks.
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

    // Before looking whether the blob exists.
    void Hold(BlobId id);
    const std::vector<BlobId>& held() const { return held_; }

   private:
    Collector* collector_;
    std::vector<BlobId> held_;
  };

  // One at a time. Begin it before the roots are read.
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
  std::vector<BlobId> ended_;  // Their leases have ended, and they are held until the round does.
};

}  // namespace space::snapshot
