// Immutable named blobs, with only the guarantees of an object store. Calls block, and may come
// from any thread.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/result.h"
#include "base/time.h"
#include "base/units.h"

namespace space::snapshot {

// A path of letters, digits, '-', '_' and '.', of which no part starts with a dot.
bool IsBlobName(std::string_view name);

struct BlobInfo {
  std::string name;  // The whole path.
  uint64_t size = 0;
  Timestamp stored_at;  // Of its last Put, by the store's clock, and to the second.
};

class BlobStore {
 public:
  virtual ~BlobStore() = default;

  // A reader sees all of it or none. Until it is persisted, a power cut may leave any part.
  virtual Result<> Put(const std::string& name, std::string_view bytes) = 0;
  virtual Result<> Persist(const std::vector<std::string>& names) = 0;
  // Its first bytes, up to `limit`.
  virtual Result<std::string> Get(const std::string& name, size_t limit) = 0;
  // The last parts of the names directly under `folder`, those of folders too.
  virtual Result<std::vector<std::string>> List(const std::string& folder) = 0;
  // A missing one is not an error.
  virtual Result<> Remove(const std::string& name) = 0;

  // As with Get, a missing one is kNotFound.
  virtual Result<BlobInfo> Stat(const std::string& name) = 0;
  // When its bytes were last written, or Timestamp() if they are never changed in place.
  virtual Result<Timestamp> ChangedAt(const std::string& name);
  // All blobs at any depth under `folder`, which may be empty, in no set order. It stops at the
  // first error of `visit`, which may remove the blob.
  using Visitor = std::function<Result<>(const BlobInfo&)>;
  virtual Result<> Walk(const std::string& folder, const Visitor& visit) = 0;

  // Stores a file of any size, and also persists it.
  virtual Result<> PutFile(const std::string& name, int file) = 0;
  // Into an empty file, where pages of zeros become holes.
  virtual Result<> GetFile(const std::string& name, int file) = 0;
};

// For GetFile: skips the pages of `bytes` that are zero.
Result<> WriteLeavingHoles(int file, std::string_view bytes, uint64_t at);

// Disk space that snapshots leave free, so that they never make guests' writes fail.
inline constexpr uint64_t kLeftFree = 64 * kMiB;

// Stores each blob as a file. Only one store may have a directory open.
Result<std::unique_ptr<BlobStore>> OpenDirectoryStore(const std::string& directory);

}  // namespace space::snapshot
