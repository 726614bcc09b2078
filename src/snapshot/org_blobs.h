// One organisation's blobs, opened with its key. Nothing is shared between two folders.
#pragma once

#include <atomic>

#include "snapshot/collector.h"

namespace space::snapshot {

// Its calls block. One that finds a blob missing or changed names it, with the reason
// "snapshot_damaged".
struct OrgBlobs {
  BlobStore* store = nullptr;
  std::string folder;
  std::string key;

  Result<Blob> Get(BlobId id) const;
  Result<std::string> GetIndex(BlobId id) const;
  Result<Timestamp> ChangedAt(BlobId id) const { return store->ChangedAt(id.Under(folder)); }
  Error Damaged(BlobId id, std::string_view how) const;
};

// Adds an organisation's blobs, and protects them from the collector while it lives.
class BlobWriter {
 public:
  // In a cluster, the open `cycle` protects them instead.
  BlobWriter(OrgBlobs blobs, Collector* collector, std::shared_ptr<const uint32_t> cycle = nullptr)
      : blobs_(std::move(blobs)), lease_(collector), cycle_(std::move(cycle)) {}

  const OrgBlobs& blobs() const { return blobs_; }
  // Writes nothing if the store has an undamaged copy. Several threads may call it at once.
  Result<BlobId> Put(const Blob& blob);
  // Makes every blob that was put survive a power cut.
  Result<> Persist() const;
  uint64_t stored_bytes() const { return stored_bytes_; }

 private:
  OrgBlobs blobs_;
  Collector::Lease lease_;
  std::shared_ptr<const uint32_t> cycle_;
  std::atomic<uint64_t> stored_bytes_ = 0;
};

}  // namespace space::snapshot
