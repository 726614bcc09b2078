// What the server can ask of the launcher. A request names a jail by its id and passes files as
// descriptors, so not even a compromised server can make the launcher open a path.
//
// Its messages are those of wire/packet.h.
#pragma once

#include <string>
#include <vector>

#include "base/units.h"

namespace space::launcher {

inline constexpr size_t kMaxMessageBytes = 192 * kKiB;

// Where a jailed process finds its descriptors. Only a VMM has a tap.
inline constexpr int kTapFd = 3;
inline constexpr int kFirstPassedFd = 4;
inline constexpr int kUserfaultFd = 48;  // Only in QEMU: see src/preload.
// For a VMM that opens its tap and makes its sockets by itself.
inline constexpr std::string_view kTapName = "tap0";
inline constexpr std::string_view kSocketDirectory = "/run";

struct Limits {
  uint32_t cpu_percent = 0;
  uint64_t memory_bytes = 0;
  uint32_t tasks = 0;
  uint64_t file_bytes = 0;
  uint32_t descriptors = 512;
};

struct Done {};

// The launcher answers such a request as soon as it has forked a child to do it, and goes on to
// serve others. That answer carries a socket, on which the real reply comes.
template <typename Request>
concept Deferred = Request::kDeferred;
// It refuses to have more under way. Each costs two descriptors, which all its children inherit.
inline constexpr size_t kMaxDeferred = 128;

// Starts the process that `id` names in a new jail. The first descriptor becomes its stdout and
// stderr, and the others follow from kFirstPassedFd. The reply carries a pidfd. Until then, every
// other request for the jail is refused.
struct Start {
  static constexpr uint8_t kOp = 1;
  static constexpr bool kDeferred = true;
  using Reply = Done;
  std::string id;
  std::vector<std::string> arguments;
  Limits limits;
  bool background = false;   // Run at idle priority, on CPU time that other VMs leave.
  bool has_console = false;  // If set, the last descriptor becomes its stdout instead.
  // If set, the number that a passed socket would have. See InstallMemoryGate, which uses it up.
  int32_t memory_gate = 0;
};

struct MoveToForeground {
  static constexpr uint8_t kOp = 2;
  using Reply = Done;
  std::string id;
};

// The reply carries a pidfd for the VMM, which an earlier launcher may have started.
struct Find {
  static constexpr uint8_t kOp = 3;
  using Reply = Done;
  std::string id;
};

struct Removal {
  bool complete = false;
  std::string how_it_ended;  // Empty if unknown.
};
// Kills the VMM and removes its jail. It never waits: ask again until it is complete.
struct Remove {
  static constexpr uint8_t kOp = 4;
  using Reply = Removal;
  std::string id;
  bool keeps_group = false;  // It is then complete once the group is empty.
};

// The reply carries a file with one jail id on each line, because they may not fit in a message.
struct List {
  static constexpr uint8_t kOp = 5;
  using Reply = Done;
};

struct Usage {
  uint64_t cpu_micros = 0;
  uint64_t memory_bytes = 0;
};
struct GetUsage {
  static constexpr uint8_t kOp = 6;
  using Reply = Usage;
  std::string id;
};

// The reply carries a descriptor for the jail's kSocketDirectory, in which nothing can be trusted.
struct OpenSocketDirectory {
  static constexpr uint8_t kOp = 7;
  using Reply = Done;
  std::string id;
};

// Stops or continues the whole process.
struct SetStopped {
  static constexpr uint8_t kOp = 8;
  using Reply = Done;
  std::string id;
  bool stopped = false;
};

struct DiskWait {
  bool waiting = false;  // Its main thread is in the kernel, waiting for the host's disk.
};
struct GetDiskWait {
  static constexpr uint8_t kOp = 9;
  using Reply = DiskWait;
  std::string id;
};

// For a VMM. The reply carries what network.h returns.
struct OpenNetwork {
  static constexpr uint8_t kOp = 10;
  static constexpr bool kDeferred = true;
  using Reply = Done;
  std::string id;
  bool streams = false;  // Open the TCP socket. If false, open the datagram sockets.
};

// The reply carries the file, from one of the places in the launcher's settings.
struct OpenSecret {
  static constexpr uint8_t kOp = 11;
  using Reply = Done;
  uint32_t place = 0;
  std::string name;
};

// The reply carries a VMM's maps, pagemap and mem from /proc.
struct OpenMemory {
  static constexpr uint8_t kOp = 12;
  using Reply = Done;
  std::string id;
};

// The reply carries a copy of one of a VMM's descriptors, but only if that is a memory file, or
// the userfaultfd at kUserfaultFd. The copy allows no more access than the VMM's own descriptor.
struct BorrowMemoryFile {
  static constexpr uint8_t kOp = 13;
  static constexpr bool kDeferred = true;
  using Reply = Done;
  std::string id;
  int32_t fd = 0;
};

// The reply carries the two descriptors of a new FuseMount.
struct MountFuseFile {
  static constexpr uint8_t kOp = 14;
  using Reply = Done;
};

}  // namespace space::launcher
