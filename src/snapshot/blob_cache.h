// A directory of copies of blobs, which evicts the least recently used. Its calls block, and may
// come from any thread. Only unfinished copies exceed the limit.
#pragma once

#include <list>
#include <map>
#include <mutex>
#include <optional>

#include "snapshot/blob_store.h"

namespace space::snapshot {

// Its calls block, and may come from any thread. Only copies that are being written exceed the
// limit.
class BlobCache {
 public:
  static Result<std::unique_ptr<BlobCache>> Open(const std::string& directory, uint64_t limit);
  BlobCache(std::unique_ptr<BlobStore> files, uint64_t limit)
      : files_(std::move(files)), limit_(limit) {}

  // Never returns a copy that a power cut has torn.
  std::optional<std::string> Find(const std::string& name, size_t limit);
  bool Has(const std::string& name) const;
  // False if the copy could not be stored.
  bool Keep(const std::string& name, std::string_view bytes);
  void Forget(const std::string& name);

  uint64_t bytes() const;
  uint64_t evictions() const;

 private:
  struct Entry {
    uint64_t size = 0;
    bool checked = false;  // This process has verified its checksum.
    std::list<std::string>::iterator place;
  };

  // These need the lock.
  void Add(const std::string& name, uint64_t size, bool checked);
  void Unlist(const std::string& name);
  void ShrinkTo(uint64_t bytes);

  const std::unique_ptr<BlobStore> files_;
  const uint64_t limit_;
  mutable std::mutex mutex_;
  std::map<std::string, Entry> entries_;
  std::list<std::string> by_use_;  // The latest is last.
  uint64_t bytes_ = 0;
  uint64_t evictions_ = 0;
};

}  // namespace space::snapshot
