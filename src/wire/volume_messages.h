// What the host can ask of the guest agent about volumes. The rules of messages.h hold here too.
#pragma once

#include "base/strings.h"
#include "wire/messages.h"

namespace space::wire {

// A VM that takes volumes has this many more drives. Whether one can be written is fixed at boot,
// and the writable ones come first.
inline constexpr uint32_t kWritableSlots = 3;
inline constexpr uint32_t kVolumeSlots = 6;

// What a slot's drive measures at boot, which is how the guest tells them apart. It is more than
// any volume, so the guest need not be told when one takes the slot.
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

// Writes one out. With `last`, it is left in no need of recovery, and later writes wait for ever.
struct FlushVolume {
  static constexpr uint8_t kOp = 81;
  using Reply = Done;
  uint32_t slot = 0;
  bool last = false;
};

// As root.
struct SetFileRights {
  static constexpr uint8_t kOp = 82;
  using Reply = Done;
  std::string path;
  std::optional<uint32_t> uid;
  std::optional<uint32_t> gid;
  std::optional<uint32_t> mode;
};

}  // namespace space::wire
