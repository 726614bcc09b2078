// Users' snapshots, as the lifecycle sees them.
#pragma once

#include "base/guard.h"
#include "io/task.h"
#include "snapshot/manifest.h"

namespace space::runtime {

// All that is needed to read a snapshot.
struct SnapshotRef {
  std::string folder;    // The organisation's.
  std::string key;       // Its data key.
  std::string manifest;  // Empty for a sandbox or volume that was never saved.
};

using ChunkLease = Guard<struct ChunkLeaseTag>;
using SpareClone = Guard<struct SpareCloneTag>;
using Preloaded = Guard<struct PreloadedTag>;

struct Saved {
  std::string manifest;
  uint64_t stored_bytes = 0;
  ChunkLease lease;  // Keeps the collector away. Hold it until a record names the manifest.
  std::chrono::microseconds pause{};  // How long the guest was paused, if it ran on.
  bool flushed = true;                // Otherwise some of the guest's files are only in its memory.
  SpareClone spare;                   // A VM that the next Restore of this snapshot will take.
};

class Snapshots {
 public:
  virtual ~Snapshots() = default;

  virtual Async<snapshot::Description> Describe(SnapshotRef ref) = 0;
  // Reads all of the snapshot, and fails if any part is missing or damaged.
  virtual Async<> Verify(SnapshotRef ref) = 0;
  // Fails as a Restore would. Restores share what it has loaded, which with `all` is every page.
  virtual Async<Preloaded> Preload(SnapshotRef ref, bool all) = 0;

  // Removes the organisation's data that no manifest from `read_roots` needs. One call at a time.
  // It does nothing in a cluster, where one worker collects for all. Returns the CPU time used.
  using ReadRoots = std::function<Async<std::vector<std::string>>()>;
  virtual Async<Duration> Collect(std::string folder, ReadRoots read_roots) = 0;
};

}  // namespace space::runtime
