// Named bytes that never change, with no more promises than an object store makes. A name is a
// path of letters, digits, '-' and '_'. Calls block, and may come from any thread.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/result.h"
#include "base/units.h"

namespace space::snapshot {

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
};

// Guests' disks share the file system, and a snapshot must not be what makes their writes fail.
inline constexpr uint64_t kLeftFree = 64 * kMiB;

// A file for each blob, as long as kLeftFree remains. Only one store may have a directory open.
Result<std::unique_ptr<BlobStore>> OpenDirectoryStore(const std::string& directory);

}  // namespace space::snapshot
