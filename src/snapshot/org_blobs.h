// One organisation's blobs, opened with its key. Nothing is shared between two folders.
#pragma once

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
  Error Damaged(BlobId id, std::string_view how) const;
};

// Adds blobs to a shelf, and keeps them from the collector while it lives.
class BlobWriter {
 public:
  // In a cluster, `cycle` is one that is held open instead.
  BlobWriter(OrgBlobs blobs, Collector* collector, std::shared_ptr<const uint32_t> cycle = nullptr)
      : blobs_(std::move(blobs)), lease_(collector), cycle_(std::move(cycle)) {}

  const OrgBlobs& blobs() const { return blobs_; }
  // Stores nothing if the shelf has it, undamaged.
  Result<BlobId> Put(const Blob& blob);
  // All that was put survives a power cut.
  Result<> Persist() const;
  uint64_t stored_bytes() const { return stored_bytes_; }

 private:
  OrgBlobs blobs_;
  Collector::Lease lease_;
  std::shared_ptr<const uint32_t> cycle_;
  uint64_t stored_bytes_ = 0;
};

}  // namespace space::snapshot
