// What the server can ask of a disk server, which stands between one VMM and its guest's disk.
//
// Its messages are those of wire/packet.h. A disk server outlives its server, so later releases
// must keep sending what is here.
#pragma once

#include "base/pages.h"

namespace space::disk {

inline constexpr size_t kMaxMessageBytes = 64 * kKiB;

struct Done {};

// Answered once the VMM waits for absent pages that this connection has not been told of.
struct AwaitWanted {
  static constexpr uint8_t kOp = 1;
  struct Reply {
    std::vector<Extent> wanted;  // One for each request that waits.
  };
};

// Carries a file with the content of some pages. Those that are no longer absent are left alone.
struct Supply {
  static constexpr uint8_t kOp = 2;
  using Reply = Done;
  std::vector<Extent> extents;
};

// Afterwards the stored set of absent pages is up to date.
struct Flush {
  static constexpr uint8_t kOp = 3;
  using Reply = Done;
};

// Carries an empty file. It gets the PageSet of what the VMM has written since the last such
// request, or else since the start.
struct TakeWrites {
  static constexpr uint8_t kOp = 4;
  using Reply = Done;
};

// Carries a sparse file, which gets the disk as it is now while the VMM goes on writing. Any
// earlier copy is dropped.
struct BeginCopy {
  static constexpr uint8_t kOp = 5;
  using Reply = Done;
  bool only_writes = false;  // Those of the last TakeWrites.
};

// Answered once that copy has ended.
struct AwaitCopy {
  static constexpr uint8_t kOp = 6;
  using Reply = Done;
};

}  // namespace space::disk
