// The stored records of volumes.
#pragma once

#include <string>
#include <vector>

#include "base/id.h"
#include "base/time.h"

namespace space {

namespace id_prefix {
inline constexpr std::string_view kVolume = "vol_";
}
using VolumeId = Id<id_prefix::kVolume>;

struct Volume {
  VolumeId id;
  OrgId org;
  std::string name;  // Unique in the organisation.
  uint32_t size_mib = 0;
  Timestamp created_at;

  std::string manifest;           // What it held when it was last stored. Empty if it never was.
  int64_t generation = 1;         // Grows before any VM may write to it.
  int64_t stored_generation = 0;  // The generation that the manifest holds.
  bool clean = false;             // Its file system can be mounted without writing to it.
  // In a cluster, the worker that has the current contents. If empty, the manifest has them.
  std::string owner;
};

// Part of a sandbox's record. Nothing else records where a volume is attached.
struct VolumeMount {
  std::string name;  // In a request, also an id.
  std::string path;
  bool read_only = false;
  VolumeId volume;
};

// The stored form of a sandbox's mounts. An empty list is the empty text.
std::string MountsToText(const std::vector<VolumeMount>& mounts);
Result<std::vector<VolumeMount>> MountsFromText(std::string_view text);
// For LIKE on that column: it matches the mounts that include this volume.
std::string MountPattern(const VolumeId& id, bool only_writers);

}  // namespace space
