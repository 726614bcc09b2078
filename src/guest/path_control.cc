#include "guest/path_control.h"

#include <sys/stat.h>

#include <filesystem>

namespace space::guest {

User ControllerOf(std::string_view path) {
  constexpr int kMostLinks = 40;
  const User nobody{.uid = kNobody, .gid = kNobody};
  User controller;
  std::filesystem::path walked = "/";
  bool in_shared_folder = false;
  std::string rest(path);
  for (int links = 0; !rest.empty();) {
    const std::string name = rest.substr(0, rest.find('/'));
    rest.erase(0, name.size() + 1);
    const std::filesystem::path next = (walked / name).lexically_normal();
    struct stat status{};
    if (lstat(next.c_str(), &status) != 0) return in_shared_folder ? nobody : controller;
    if (status.st_uid != 0) {
      if (controller.uid != 0 && controller.uid != status.st_uid) return nobody;
      controller = {.uid = status.st_uid, .gid = status.st_gid};
    }
    if (S_ISLNK(status.st_mode)) {
      std::error_code failure;
      const std::string target = std::filesystem::read_symlink(next, failure);
      if (failure || ++links > kMostLinks) return nobody;
      if (target.starts_with('/')) walked = "/";
      rest = StrCat(target, '/', rest);
      continue;
    }
    // Accounts usually have a group of their own, with the same number.
    const bool by_group = (status.st_mode & S_IWGRP) != 0 && status.st_gid != status.st_uid;
    in_shared_folder = S_ISDIR(status.st_mode) && (by_group || (status.st_mode & S_IWOTH) != 0);
    // In a sticky folder, only an entry's owner can replace it.
    if (in_shared_folder && (status.st_mode & S_ISVTX) == 0)
      return {.uid = kNobody, .gid = by_group ? status.st_gid : kNobody};
    walked = next;
  }
  return controller;
}

}  // namespace space::guest
