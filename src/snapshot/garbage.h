// Removes the blobs that no snapshot needs from a store that many workers write to.
//
// A delete may take effect at any later time, so a condemned name must never be used again. Each
// name therefore ends in the cycle that it was written in. A writer holds its cycle open until its
// manifest is a root, or never can be. It puts blobs only in that cycle, and reuses others only
// from a root that stays one meanwhile. So an unreachable blob of a closed cycle is dead for good,
// and sweeps may stall, die or overlap at any step.
#pragma once

#include <set>

#include "snapshot/blob.h"
#include "snapshot/blob_store.h"

namespace space::snapshot {

// What the blob `id` is called in a cycle.
BlobId InCycle(BlobId id, uint32_t cycle);

// One round for one folder. Its calls block, and come in this order.
class Sweep {
 public:
  Sweep(BlobStore* store, std::string folder) : store_(store), folder_(std::move(folder)) {}

  Result<> List();
  // The cycles from `oldest` to `newest` are open. Read them after List, and read `roots` after
  // them. It fails if it cannot read all the links from `roots`.
  Result<> Condemn(uint32_t oldest, uint32_t newest, const std::vector<BlobId>& roots);
  // Removes the blobs that a round at least `retention` ago also condemned, and returns how many.
  // So a database backup finds its blobs for that long. The rest are noted under garbage/.
  Result<uint64_t> Remove(Timestamp now, Duration retention);

 private:
  std::string Notes() const { return "garbage/" + folder_; }
  Result<> Note(Timestamp now);

  BlobStore* store_;
  std::string folder_;
  std::vector<BlobId> listed_;
  std::set<BlobId> condemned_;
};

}  // namespace space::snapshot
