// One organisation's blobs, opened with its key. Nothing is shared between two folders.
#pragma once

#include "snapshot/collector.h"

namespace space::snapshot {

// Its calls block. One that finds a blob missing or changed names it, with the reason
// "snapshot_damaged".
struct Shelf {
  BlobStore* store = nullptr;
  std::string folder;
  std::string key;

  Result<Blob> Get(BlobId id) const;
  Result<std::string> GetIndex(BlobId id) const;
  Error Damaged(BlobId id, std::string_view how) const;
};

// Adds blobs to a shelf, and keeps them from the collector while it lives.
class Deposit {
 public:
  // In a fleet, `epoch` is one that is held open instead.
  Deposit(Shelf shelf, Collector* collector, std::shared_ptr<const uint32_t> epoch = nullptr)
      : shelf_(std::move(shelf)), lease_(collector), epoch_(std::move(epoch)) {}

  const Shelf& shelf() const { return shelf_; }
  // Stores nothing if the shelf has it, undamaged.
  Result<BlobId> Put(const Blob& blob);
  // All that was put survives a power cut.
  Result<> Persist() const;
  uint64_t stored_bytes() const { return stored_bytes_; }

 private:
  Shelf shelf_;
  Collector::Lease lease_;
  std::shared_ptr<const uint32_t> epoch_;
  uint64_t stored_bytes_ = 0;
};

}  // namespace space::snapshot
