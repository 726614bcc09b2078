// What the host can ask of the guest agent about volumes. The rules of messages.h hold here too.
#pragma once

#include "base/strings.h"
#include "wire/messages.h"

namespace space::wire {

// A VM that takes volumes has this many more drives. Whether one can be written is fixed at boot,
// and the writable ones come first.
inline constexpr uint32_t kWritableSlots = 3;
inline constexpr uint32_t kVolumeSlots = 6;

// The size of a slot's drive at boot, by which the guest tells the slots apart. It is larger than
// any volume, so the guest need not be told of a new size when a volume takes the slot.
constexpr uint64_t SlotBytes(uint32_t slot) { return 1024 * kGiB + slot * kMiB; }

// Where the host's file requests reach a volume. No symbolic link below it is followed.
inline std::string SlotDirectory(uint32_t slot) { return StrCat("/run/space/volumes/", slot); }

struct SlotMount {
  uint32_t slot = 0;
  std::string path;  // Where commands find it. Empty for nowhere.
  uint64_t bytes = 0;
};
// Mounts those that are not mounted yet. Every other slot has lost its volume: it is unmounted
// without writing, and its open files fail from then on.
struct MountVolumes {
  static constexpr uint8_t kOp = 80;
  using Reply = Done;
  std::vector<SlotMount> mounts;
};

// Flushes a volume. With `last`, it is left needing no recovery, and later writes wait for ever.
struct FlushVolume {
  static constexpr uint8_t kOp = 81;
  using Reply = Done;
  uint32_t slot = 0;
  bool last = false;
};

// Changes a file's owner or mode, as root.
struct SetFileRights {
  static constexpr uint8_t kOp = 82;
  using Reply = Done;
  std::string path;
  std::optional<uint32_t> uid;
  std::optional<uint32_t> gid;
  std::optional<uint32_t> mode;
};

}  // namespace space::wire
