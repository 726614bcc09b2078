// The rules of volumes that need no VM: names, paths, slots, and which memory may carry on.
#pragma once

#include "base/shape.h"
#include "model/volume_records.h"
#include "snapshot/manifest.h"
#include "wire/volume_messages.h"

namespace space::sandbox {

inline constexpr uint32_t kSmallestVolumeMib = kSmallestShape.disk_mib;  // The blank disk's size.
inline constexpr uint32_t kLargestVolumeMib = kLargestShape.disk_mib;
inline constexpr uint32_t kDefaultVolumeMib = 10240;
inline constexpr size_t kMaxVolumeNameBytes = 128;
inline constexpr size_t kMaxVolumePathBytes = 4000;

Result<> CheckVolumeName(std::string_view name);

// Absolute, with no empty or "." part and no slash at its end. ".." is refused.
Result<std::string> NormalizePath(std::string_view path);

// Normalises their paths, and refuses those that cannot be mounted together.
Result<> CheckMounts(std::vector<VolumeMount>* mounts);

// The drive slot of `mounts[index]`, which CheckMounts must have accepted. A read-only mount keeps
// its slot when the writable ones are removed, as they are in a fork.
uint32_t SlotOf(const std::vector<VolumeMount>& mounts, size_t index);

// Whether memory that was saved with `saved` mounted may run with `wanted`. A kernel that has
// cached one state of a file system would corrupt any other.
bool CanCarryOn(const std::vector<snapshot::MountedVolume>& saved,
                const std::vector<snapshot::MountedVolume>& wanted);

}  // namespace space::sandbox
