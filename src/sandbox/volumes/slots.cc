#include "sandbox/volumes/slots.h"

#include <algorithm>

namespace space::sandbox {
namespace {

bool IsWithin(const std::string& path, std::string_view directory) {
  return path == directory || path.starts_with(StrCat(directory, '/'));
}

Error BadMounts(const auto&... problem) {
  return MakeError(ErrorKind::kSchema, "volumes: ", problem...).With("field", "volumes");
}

}  // namespace

Result<> CheckVolumeName(std::string_view name) {
  constexpr std::string_view kAllowed =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-";
  if (!name.empty() && name.size() <= kMaxVolumeNameBytes &&
      name.find_first_not_of(kAllowed) == std::string_view::npos && !VolumeId::Parse(name))
    return Ok();
  return MakeError(ErrorKind::kSchema, "name: must be 1 to ", kMaxVolumeNameBytes,
                   " letters, digits, '_' or '-', and not look like a volume's id")
      .With("field", "name");
}

Result<std::string> NormalizePath(std::string_view path) {
  const std::vector<std::string_view> parts = Split(path, '/');
  if (path.empty() || path.size() > kMaxVolumePathBytes ||
      path.find('\0') != std::string_view::npos || std::ranges::count(parts, "..") > 0) {
    return MakeError(ErrorKind::kInvalid, "path: must be 1 to ", kMaxVolumePathBytes,
                     " bytes, with no \"..\" or NUL")
        .With("field", "path");
  }
  std::string normal;
  for (const std::string_view part : parts) {
    if (!part.empty() && part != ".") normal += StrCat('/', part);
  }
  if (normal.empty()) normal = "/";
  return normal;
}

Result<> CheckMounts(std::vector<VolumeMount>* mounts) {
  constexpr int64_t kReadOnlySlots = wire::kVolumeSlots - wire::kWritableSlots;
  const int64_t read_only = std::ranges::count(*mounts, true, &VolumeMount::read_only);
  if (read_only > kReadOnlySlots || std::ssize(*mounts) - read_only > wire::kWritableSlots) {
    return BadMounts("a sandbox takes up to ", wire::kWritableSlots, " writable and ",
                     kReadOnlySlots, " read-only volumes");
  }
  std::vector<std::string> taken = {"/dev", "/proc", "/sys", "/run/space"};
  for (VolumeMount& mount : *mounts) {
    const std::string path = NormalizePath(mount.path).value_or("/");
    if (!mount.path.starts_with('/') || path == "/")
      return BadMounts(Quote(mount.path), " must be an absolute path below /, with no \"..\"");
    for (const std::string& other : taken) {
      if (IsWithin(path, other) || IsWithin(other, path))
        return BadMounts(Quote(path), " overlaps ", Quote(other));
    }
    taken.push_back(mount.path = path);
  }
  return Ok();
}

uint32_t SlotOf(const std::vector<VolumeMount>& mounts, size_t index) {
  const bool read_only = mounts[index].read_only;
  uint32_t slot = read_only ? wire::kWritableSlots : 0;
  for (size_t i = 0; i < index; ++i) slot += mounts[i].read_only == read_only ? 1 : 0;
  return slot;
}

bool CanCarryOn(const std::vector<snapshot::MountedVolume>& saved,
                const std::vector<snapshot::MountedVolume>& wanted) {
  return std::ranges::all_of(wanted, [&](const snapshot::MountedVolume& each) {
    return each.generation != 0 && std::ranges::count(saved, each) > 0;
  });
}

}  // namespace space::sandbox
