#include "config/data_directory.h"

#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <thread>

#include "base/crypto.h"
#include "base/files.h"
#include "base/time.h"
#include "term/terminal.h"

namespace space::config {
namespace {

constexpr std::string_view kLock = "server.lock";
constexpr std::string_view kDomain = "server.domain";
constexpr std::string_view kKey = "api-key";

std::string UserDirectory(const char* variable, std::string_view under_home) {
  std::string base = term::GetEnv(variable);
  if (base.empty()) {
    std::string home = term::GetEnv("HOME");
    if (const passwd* account = getpwuid(geteuid()); home.empty() && account != nullptr)
      home = account->pw_dir;
    base = JoinPath(home, under_home);
  }
  return JoinPath(base, "space");
}

}  // namespace

std::string CacheDirectory() { return UserDirectory("XDG_CACHE_HOME", ".cache"); }

DataDirectory::DataDirectory(const std::string& path) {
  std::string chosen = path.empty() ? term::GetEnv("SPACE_DATA_DIR") : path;
  if (chosen.empty()) chosen = UserDirectory("XDG_DATA_HOME", ".local/share");
  std::error_code error;
  path_ = std::filesystem::weakly_canonical(std::filesystem::absolute(chosen, error), error);
  if (error) path_ = chosen;
  while (path_.size() > 1 && path_.ends_with('/')) path_.pop_back();
}

std::string DataDirectory::Path(std::string_view name) const { return JoinPath(path_, name); }

launcher::Instance DataDirectory::Instance() const {
  return {"space-" + ToHex(Sha256(path_)).substr(0, 12), Path("pids")};
}

Result<> DataDirectory::CheckOwner() const {
  struct stat status{};
  if (stat(path_.c_str(), &status) < 0) return Ok();
  const bool trusted =
      status.st_uid == geteuid() || StrCat(status.st_uid) == term::GetEnv("SUDO_UID");
  const mode_t strangers = S_IWOTH | (status.st_gid == status.st_uid ? 0 : S_IWGRP);
  if (!trusted || (status.st_mode & strangers) != 0) {
    return MakeError(ErrorKind::kForbidden, "other users can change ", path_,
                     "; a data directory must be yours alone");
  }
  // Root's launcher would not find that user's VMMs, and its server would take the files over.
  if (geteuid() == 0 && stat(Path("state").c_str(), &status) == 0 && status.st_uid != 0 &&
      StrCat(status.st_uid) == term::GetEnv("SUDO_UID")) {
    return MakeError(ErrorKind::kForbidden, path_,
                     " is served without root; leave out sudo, or use another --data-dir");
  }
  if (std::error_code ignored; std::filesystem::is_symlink(Path("state"), ignored)) {
    return MakeError(ErrorKind::kForbidden, Path("state"),
                     " must not be a link; move the whole data directory instead");
  }
  return Ok();
}

Result<Fd> DataDirectory::Lock() const {
  TRY(MakeDirectories(path_, 0700));
  TRY(CheckOwner());
  TRY_ASSIGN(Fd lock, Open(Path(kLock), O_RDWR | O_CREAT | O_NOFOLLOW));
  // The launcher of a server that has just died holds the lock until its last request is done.
  for (const Deadline deadline = After(2s);; std::this_thread::sleep_for(10ms)) {
    struct flock whole_file{.l_type = F_WRLCK};
    if (fcntl(lock.get(), F_OFD_SETLK, &whole_file) == 0) break;
    if (Passed(deadline)) {
      return MakeError(ErrorKind::kConflict, "another server is using ", path_,
                       "; stop it with `space shutdown`, or choose another --data-dir");
    }
  }
  TRY(Announce(lock, ""));
  return lock;
}

Result<> DataDirectory::Announce(const Fd& lock, const std::string& url) {
  // Overwritten in place and padded: on a full disk, a truncated file could not get its block back.
  constexpr size_t kLockBytes = 256;
  std::string text = StrCat(getpid(), ' ', url);
  text.resize(std::max(text.size(), kLockBytes), '\n');
  return WriteAllAt(lock.get(), text, 0);
}

std::optional<RunningServer> DataDirectory::FindServer() const {
  const Result<Fd> lock = Open(Path(kLock), O_RDONLY);
  struct flock holder{.l_type = F_WRLCK};
  if (!lock || fcntl(lock->get(), F_OFD_GETLK, &holder) < 0 || holder.l_type == F_UNLCK)
    return std::nullopt;
  const std::string text = ReadAll(lock->get(), kKiB).value_or("");
  const std::vector<std::string_view> fields = Split(Split(text, '\n').front(), ' ');
  if (fields.size() != 2) return RunningServer{};
  return RunningServer{ParseInt<int>(fields[0]).value_or(0), std::string(fields[1])};
}

Result<> DataDirectory::AnnounceDomain(std::string_view domain) const {
  return ReplaceFile(Path(kDomain), domain, 0600);
}

std::string DataDirectory::ReadDomain() const {
  return ReadFile(Path(kDomain), kKiB).value_or("localhost");
}

Result<std::string> DataDirectory::ReadKey() const {
  constexpr size_t kShortestKey = 32;
  TRY_ASSIGN(const std::string text, ReadFile(Path(kKey), kKiB));
  const std::string key(Trim(WithoutByteOrderMark(text)));
  if (key.size() < kShortestKey || Printable(key) != key) {
    return MakeError(ErrorKind::kInvalid, Path(kKey), " must hold one key of at least ",
                     kShortestKey, " characters; remove the file to get a new key");
  }
  return key;
}

Result<std::string> DataDirectory::ReadOrMakeKey() const {
  if (!Exists(Path(kKey)))
    TRY(ReplaceFile(Path(kKey), StrCat("spk_", ToHex(RandomBytes(32)), '\n'), 0600));
  return ReadKey();
}

}  // namespace space::config
