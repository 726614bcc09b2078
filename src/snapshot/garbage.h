// Removes the blobs that no snapshot needs from a store that many workers write to.
//
// A delete may land at any later time, so a name that is condemned must never be used again. For
// that, a name ends in the cycle that it was written in. A writer holds its cycle open until its
// manifest is a root or never can be. It puts blobs only in that cycle, and takes others over only
// from a root that stays one meanwhile. So a blob of a closed cycle that no root reaches is dead
// for good, and sweeps may stall, die or overlap at any step.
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
  // The cycles from `oldest` to `newest` are open. Learn that after List, and `roots` after that.
  // It fails if it cannot read all their links.
  Result<> Condemn(uint32_t oldest, uint32_t newest, const std::vector<BlobId>& roots);
  // Removes what a round at least `retention` ago has condemned too, and returns how many. So a
  // copy of the database finds its blobs for that long. It notes the rest under garbage/.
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
