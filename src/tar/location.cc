#include "tar/location.h"

#include <linux/magic.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <climits>
#include <filesystem>

#include "base/files.h"

namespace space::tar {
namespace {

constexpr int kMaxLinks = 40;  // As in the kernel.

Result<std::string> ReadLink(int folder, const std::string& name) {
  std::string target(PATH_MAX, '\0');
  const ssize_t size = readlinkat(folder, name.c_str(), target.data(), target.size());
  TRY(CheckSystem(size, "reading the link ", Quote(name)));
  return target.substr(0, size);
}

// sudo changes $HOME.
bool HasTrustedLinks(const std::string& folder) {
  const char* home = std::getenv("HOME");
  const char* caller = std::getenv("SUDO_USER");
  std::error_code ignored;
  return folder == "/" || folder == "/dev" || folder == "/home" || folder == "/var" ||
         (folder + '/').starts_with("/etc/") || (folder + '/').starts_with("/usr/") ||
         (caller != nullptr && folder == JoinPath("/home", caller)) ||
         (home != nullptr && std::filesystem::canonical(home, ignored) == folder);
}

Result<> CheckLink(const Location& link, const Location& end, bool is_source) {
  TRY_ASSIGN(const std::string folder, ReadLink(AT_FDCWD, DescriptorPath(link.folder.get())));
  TRY_ASSIGN(std::string target, ReadLink(AT_FDCWD, DescriptorPath(end.folder.get())));
  if (!end.IsFolder()) target = JoinPath(target, end.name);
  if (HasTrustedLinks(folder)) return Ok();
  TRY_ASSIGN(const struct stat status, end.Stat());
  // A link to its own folder does not count: "out/link/.." would then be outside "out".
  const std::string_view fault =
      !target.starts_with(JoinPath(folder, ""))        ? "is not inside its folder"
      : is_source                                      ? "would be copied in its place"
      : S_ISREG(status.st_mode) && status.st_nlink > 1 ? "has other names"
                                                       : "";
  if (fault.empty()) return Ok();
  return MakeError(
      ErrorKind::kConflict, "the link ", Quote(JoinPath(folder, link.name)), " leads to ",
      Quote(target), ", which ", fault,
      ", and a sandbox could have made it; if you trust the link, name that path instead");
}

// `path` is relative to `start`. `links` counts those followed so far.
Result<Location> Walk(int start, const std::string& path, const LocateOptions& options,
                      int* links) {
  constexpr int kFolder = O_PATH | O_DIRECTORY;
  Location at;
  TRY_ASSIGN(at.folder, OpenAt(start, path.starts_with('/') ? "/" : ".", kFolder));
  for (const std::string_view part : Split(path, '/')) {
    if (!at.IsFolder()) {
      if (options.make_parents &&
          mkdirat(at.folder.get(), at.name.c_str(), *options.make_parents) < 0 && errno != EEXIST)
        return SystemError("making the folder ", Quote(at.path));
      TRY_ASSIGN(Fd folder, at.Open(kFolder));
      at = {std::move(folder)};
    }
    if (part.empty()) continue;
    at.name = part;
    const std::string walked(path.data(), part.data() + part.size());
    if (const Result<std::string> target = ReadLink(at.folder.get(), at.name)) {
      if (++*links > kMaxLinks) return ErrnoError(ELOOP, Quote(walked));
      // The kernel must be willing to follow it too. That refuses a link to nothing, one on a
      // nosymfollow mount such as a volume's, and one that fs.protected_symlinks forbids.
      struct stat status{};
      TRY(CheckSystem(fstatat(at.folder.get(), at.name.c_str(), &status, 0), "following the link ",
                      Quote(walked)));
      struct statfs about{};
      at.is_proc_link = fstatfs(at.folder.get(), &about) == 0 && about.f_type == PROC_SUPER_MAGIC;
      if (!at.is_proc_link) {
        TRY_ASSIGN(Location end, Walk(at.folder.get(), *target, {options.in_guest}, links));
        const bool is_last = path.find_first_not_of("/.", walked.size()) == std::string::npos;
        if (!options.in_guest) TRY(CheckLink(at, end, options.is_source && is_last));
        TRY_ASSIGN(const struct stat found, end.Stat());
        if (found.st_dev != status.st_dev || found.st_ino != status.st_ino)
          return MakeError(ErrorKind::kConflict, Quote(walked), " changed while it was opened");
        at = std::move(end);
      }
    }
    if (Result<Fd> folder = at.Open(kFolder)) at = {std::move(*folder)};
    at.path = walked;
  }
  at.path = path;
  return at;
}

}  // namespace

Result<Fd> Location::Open(int flags) const {
  flags |= O_CLOEXEC | O_NOCTTY | (is_proc_link ? 0 : O_NOFOLLOW);
  Fd opened(openat(folder.get(), name.c_str(), flags));
  if (!opened) return SystemError("opening ", Quote(path));
  return opened;
}

Result<struct stat> Location::Stat() const {
  struct stat status{};
  const int flags = is_proc_link ? 0 : AT_SYMLINK_NOFOLLOW;
  TRY(CheckSystem(fstatat(folder.get(), name.c_str(), &status, flags), Quote(path)));
  return status;
}

Result<Location> Locate(const std::string& path, const LocateOptions& options) {
  if (path.empty()) return ErrnoError(ENOENT, Quote(path));
  int links = 0;
  return Walk(AT_FDCWD, path, options, &links);
}

}  // namespace space::tar
