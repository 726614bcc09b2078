#include "tar/folder.h"

#include <linux/limits.h>
#include <linux/openat2.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>

#include "base/files.h"

namespace space::tar {
namespace {

constexpr size_t kMemoryBudget = 512 * kMiB;
constexpr size_t kBytesPerRecord = 64;
// Until a flush, the disk holds both the old files and their replacements.
constexpr uint64_t kMaxWaitingBytes = 256 * kMiB;
constexpr int64_t kLargeFile = kMiB;

std::string FolderOf(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "" : path.substr(0, slash);
}

// Falls back to O_PATH, because a folder that cannot be listed may still be writable.
Fd OpenFolder(int parent, const std::string& name) {
  const int flags = O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW;
  const int opened = openat(parent, name.c_str(), flags | O_RDONLY);
  return Fd(opened < 0 && errno == EACCES ? openat(parent, name.c_str(), flags | O_PATH) : opened);
}

// Follows only the links that stay inside `root`.
Fd OpenFolderBeneath(int root, const std::string& path) {
  const open_how how{.flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC,
                     .resolve = RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS};
  // EAGAIN: a rename somewhere on the machine overlapped the lookup of a "..".
  for (int tries = 100;; --tries) {
    Fd folder(static_cast<int>(syscall(SYS_openat2, root, path.c_str(), &how, sizeof(how))));
    if (folder || errno != EAGAIN || tries == 0) return folder;
  }
}

// They include the ACL, without which the mode's group bits would mean something else.
void CopyExtendedAttributes(const std::string& from, int to) {
  const ssize_t size = llistxattr(from.c_str(), nullptr, 0);
  if (size <= 0) return;
  std::string names(size, '\0');
  names.resize(std::max<ssize_t>(llistxattr(from.c_str(), names.data(), names.size()), 0));
  std::string value(XATTR_SIZE_MAX, '\0');
  for (const std::string_view name : Split(names, '\0')) {
    if (!name.starts_with("user.") && !name.starts_with("system.")) continue;
    const std::string key(name);
    const ssize_t count = lgetxattr(from.c_str(), key.c_str(), value.data(), value.size());
    if (count >= 0) fsetxattr(to, key.c_str(), value.data(), count, 0);
  }
}

std::array<timespec, 2> Times(timespec modified) { return {{{0, UTIME_OMIT}, modified}}; }

}  // namespace

void SetModified(int file, timespec modified) { futimens(file, Times(modified).data()); }

Folder::Folder(const UnpackOptions* options) : options_(*options), umask_(umask(077)) {
  umask(umask_);
  std::ignore = getrandom(&next_temporary_, sizeof(next_temporary_), 0);
}

Folder::~Folder() {
  for (const auto& [path, name] : waiting_) {
    if (const Result<int> folder = Enter(FolderOf(path))) unlinkat(*folder, name.c_str(), 0);
  }
  SetAttributes();
}

Result<> Folder::Open(const Location& root) {
  const bool is_new = mkdirat(root.folder.get(), root.name.c_str(), NewFolderMode(options_)) == 0;
  if (!is_new && errno != EEXIST) return SystemError("making the folder ", Quote(root.path));
  root_ = OpenFolder(root.folder.get(), root.name);
  if (root_) return Note(root_.get(), is_new);
  const Error failure = SystemError("opening the folder ", Quote(root.path));
  if (const Result<struct stat> old = root.Stat(); !old || !S_ISLNK(old->st_mode)) return failure;
  return MakeError(ErrorKind::kConflict, Quote(root.path),
                   " is a link, where the source has a folder; remove the link, or copy elsewhere");
}

Result<> Folder::Remember(const struct stat& made, size_t bytes) {
  made_.emplace(made.st_dev, made.st_ino);
  memory_ += kBytesPerRecord + bytes;
  if (memory_ <= kMemoryBudget) return Ok();
  return MakeError(ErrorKind::kTooLarge, "the archive has too many entries; copy it in parts");
}

Result<> Folder::Note(int folder, bool is_new) {
  struct stat status{};
  TRY(CheckSystem(fstat(folder, &status), "fstat"));
  if (options_.flush && !file_systems_.contains(status.st_dev)) {
    TRY_ASSIGN(file_systems_[status.st_dev], Duplicate(folder));
  }
  return is_new ? Remember(status, 0) : Ok();
}

Result<Fd> Folder::Descend(int parent, const std::string& path) {
  const std::string name = BaseName(path);
  Fd folder = OpenFolder(parent, name);
  const bool is_new = !folder && errno == ENOENT;
  if (is_new) {
    if (mkdirat(parent, name.c_str(), NewFolderMode(options_)) < 0 && errno != EEXIST)
      return SystemError("making the folder ", Quote(path));
    folder = OpenFolder(parent, name);
  } else if (!folder && (errno == ENOTDIR || errno == ELOOP)) {
    folder = OpenFolderBeneath(root_.get(), path);
    if (!folder) {
      return MakeError(ErrorKind::kConflict, Quote(path),
                       " is neither a folder nor a relative link to one inside the destination; "
                       "remove it, or copy that folder separately");
    }
  }
  if (!folder) return SystemError("opening the folder ", Quote(path));
  TRY(Note(folder.get(), is_new));
  return folder;
}

// Opens the folder `path`, and makes its missing parts. The descriptor lasts until the next call.
Result<int> Folder::Enter(const std::string& path) {
  if (path.empty()) return root_.get();
  if (path == entered_path_) return entered_.get();
  if (!path.starts_with(entered_path_ + '/')) entered_path_.clear();
  while (entered_path_ != path) {
    std::string next = path.substr(0, path.find('/', entered_path_.size() + 1));
    TRY_ASSIGN(entered_, Descend(entered_path_.empty() ? root_.get() : entered_.get(), next));
    entered_path_ = std::move(next);
  }
  return entered_.get();
}

// `make` must fail with EEXIST if the name is taken. It is then called with a temporary name.
Result<Folder::Made> Folder::Make(const std::string& path, const Maker& make) {
  if (path.empty()) return MakeError(ErrorKind::kInvalid, "the archive's root is not a folder");
  Made made{.name = BaseName(path)};
  TRY_ASSIGN(made.folder, Enter(FolderOf(path)));
  if (make(made) >= 0) return made;
  if (errno != EEXIST ||
      fstatat(made.folder, made.name.c_str(), &made.old.emplace(), AT_SYMLINK_NOFOLLOW) < 0) {
    return SystemError("writing ", Quote(path));
  }
  if (!S_ISREG(made.old->st_mode) && !S_ISLNK(made.old->st_mode)) {
    return MakeError(ErrorKind::kConflict, Quote(path),
                     " is a folder, a device or the like in the destination, and is not replaced");
  }
  made.name = StrCat(kTemporaryPrefix, next_temporary_++);
  if (make(made) < 0) return SystemError("replacing ", Quote(path));
  return made;
}

Result<> Folder::Keep(const Entry& entry, const Made& made) {
  if (made.old) {
    const std::string earlier = std::exchange(waiting_[entry.path], made.name);
    if (!earlier.empty()) unlinkat(made.folder, earlier.c_str(), 0);
    waiting_bytes_ += std::min<uint64_t>(entry.size, kMaxWaitingBytes) + PATH_MAX;
  }
  struct stat status{};
  if (fstatat(made.folder, made.name.c_str(), &status, AT_SYMLINK_NOFOLLOW) < 0)
    return SystemError("writing ", Quote(entry.path));
  TRY(Remember(status, 0));
  return !options_.flush || waiting_bytes_ >= kMaxWaitingBytes ? Replace() : Ok();
}

Result<bool> Folder::Add(const Entry& entry, Reader* reader) {
  switch (entry.type) {
    case Entry::Type::kFolder: TRY(AddFolder(entry)); break;
    case Entry::Type::kFile: TRY(AddFile(entry, reader)); break;
    case Entry::Type::kSymlink: TRY(AddSymlink(entry)); break;
    case Entry::Type::kHardLink: TRY(AddHardLink(entry)); break;
    case Entry::Type::kOther: return false;
  }
  return true;
}

// An existing folder keeps its mode. One that only receives contents also keeps its time.
Result<> Folder::AddFolder(const Entry& entry) {
  TRY_ASSIGN(const int folder, Enter(entry.path));
  struct stat status{};
  TRY(CheckSystem(fstat(folder, &status), "fstat"));
  const bool is_new = made_.contains({status.st_dev, status.st_ino});
  if (!is_new && entry.path.empty() && options_.item == kContents) return Ok();
  const mode_t now = status.st_mode & 07777;
  const mode_t last = is_new ? (entry.mode & ~umask_) | (now & S_ISGID) : now;
  // A folder that is read-only both here and in the archive is from an earlier copy. Make it
  // writable until this copy ends.
  const mode_t meanwhile = last | (S_IRWXU & (is_new ? ~0U : ~entry.mode));
  if (meanwhile != now) fchmod(folder, meanwhile);
  folders_.push_back(
      {entry.path, last != meanwhile ? std::optional(last) : std::nullopt, entry.modified});
  return Remember({}, sizeof(Attributes) + entry.path.size());
}

Result<> Folder::AddFile(const Entry& entry, Reader* reader) {
  // On the host, a large file has no name until it is whole, so Ctrl-C leaves none of it behind.
  Fd file;
  if (!options_.in_guest && entry.size >= kLargeFile && Exists("/proc/self/fd")) {
    TRY_ASSIGN(const int folder, Enter(FolderOf(entry.path)));
    file = Fd(openat(folder, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, entry.mode));
  }
  const bool is_unnamed = static_cast<bool>(file);
  if (is_unnamed) TRY(reader->CopyTo(entry, file.get(), true));
  const auto make = [&](const Made& at) {
    if (is_unnamed) {
      if (at.old) fchmod(file.get(), 0600);
      return linkat(AT_FDCWD, DescriptorPath(file.get()).c_str(), at.folder, at.name.c_str(),
                    AT_SYMLINK_FOLLOW);
    }
    file = Fd(openat(at.folder, at.name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                     at.old ? 0600 : entry.mode));
    return file.get();
  };
  TRY_ASSIGN(const Made made, Make(entry.path, make));
  Result<> written = is_unnamed ? Ok() : reader->CopyTo(entry, file.get(), true);
  if (made.old) {
    mode_t mode = entry.mode & ~umask_;
    if (S_ISREG(made.old->st_mode)) {
      const bool keeps_group = fchown(file.get(), made.old->st_uid, made.old->st_gid) == 0 ||
                               fchown(file.get(), -1, made.old->st_gid) == 0;
      if (!options_.in_guest) {
        mode = made.old->st_mode & (keeps_group ? 0777 : 0707);
        CopyExtendedAttributes(JoinPath(DescriptorPath(made.folder), BaseName(entry.path)),
                               file.get());
      }
    }
    fchmod(file.get(), mode);
  }
  SetModified(file.get(), entry.modified);
  // A network file system may report a failed write only here.
  if (written && close(file.Release()) < 0) written = SystemError("writing ", Quote(entry.path));
  if (written) return Keep(entry, made);
  unlinkat(made.folder, made.name.c_str(), 0);
  return written;
}

Result<> Folder::AddSymlink(const Entry& entry) {
  const auto make = [&](const Made& at) {
    return symlinkat(entry.target.c_str(), at.folder, at.name.c_str());
  };
  TRY_ASSIGN(const Made made, Make(entry.path, make));
  utimensat(made.folder, made.name.c_str(), Times(entry.modified).data(), AT_SYMLINK_NOFOLLOW);
  return Keep(entry, made);
}

// The target must be from this archive. Otherwise a guest could give a harmless name to a secret in
// the destination, and wait for that name to be copied back in.
Result<> Folder::AddHardLink(const Entry& entry) {
  TRY_ASSIGN(const int entered, Enter(FolderOf(entry.target)));
  TRY_ASSIGN(const Fd folder, Duplicate(entered));
  const auto waiting = waiting_.find(entry.target);
  const std::string name = waiting != waiting_.end() ? waiting->second : BaseName(entry.target);
  if (struct stat status{}; fstatat(folder.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) < 0 ||
                            !made_.contains({status.st_dev, status.st_ino})) {
    return MakeError(ErrorKind::kInvalid, Quote(entry.path), " is a hard link to ",
                     Quote(entry.target), ", which the archive does not hold before it");
  }
  const auto make = [&](const Made& at) {
    return linkat(folder.get(), name.c_str(), at.folder, at.name.c_str(), 0);
  };
  TRY_ASSIGN(const Made made, Make(entry.path, make));
  return Keep(entry, made);
}

Result<> Folder::Replace() {
  if (!waiting_.empty()) TRY(Flush());
  waiting_bytes_ = 0;
  for (; !waiting_.empty(); waiting_.erase(waiting_.begin())) {
    const auto& [path, name] = *waiting_.begin();
    TRY_ASSIGN(const int folder, Enter(FolderOf(path)));
    if (renameat(folder, name.c_str(), folder, BaseName(path).c_str()) < 0)
      return SystemError("replacing ", Quote(path));
    unlinkat(folder, name.c_str(), 0);  // rename keeps it if both names were of one file.
  }
  return Ok();
}

Result<> Folder::Flush() const {
  for (const auto& [device, folder] : file_systems_) TRY(options_.flush(folder.get()));
  return Ok();
}

void Folder::SetAttributes() {
  for (; !folders_.empty(); folders_.pop_back()) {
    const Attributes& wanted = folders_.back();
    const Result<int> folder = Enter(wanted.path);
    if (!folder) continue;
    SetModified(*folder, wanted.modified);
    if (wanted.mode) fchmod(*folder, *wanted.mode);
  }
}

Result<> Folder::Finish() {
  TRY(Replace());
  SetAttributes();
  return Flush();
}

}  // namespace space::tar
