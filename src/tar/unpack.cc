#include "tar/unpack.h"

#include <sys/fsuid.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "base/files.h"
#include "tar/content.h"
#include "tar/folder.h"

namespace space::tar {
namespace {

constexpr size_t kMaxSkippedNames = 20;

// Whether renaming a new file over `file` looks the same to everyone as writing into it. It does
// not behind a link in /proc, such as /dev/stdout, because another process has that file open.
bool CanRenameOver(const Location& file, const struct statx& old) {
  const uid_t user = setfsuid(-1);
  const bool keeps_group =
      old.stx_gid == static_cast<gid_t>(setfsgid(-1)) || group_member(old.stx_gid) != 0;
  return !file.is_proc_link && old.stx_nlink == 1 &&
         (old.stx_attributes & STATX_ATTR_MOUNT_ROOT) == 0 &&
         (user == 0 || (old.stx_uid == user && keeps_group)) &&
         faccessat(file.folder.get(), ".", W_OK, AT_EACCESS) == 0;
}

Result<Fd> MakeUnnamedFile(const std::string& folder) {
  std::string path = JoinPath(folder, StrCat(kTemporaryPrefix, "XXXXXX"));
  TRY_ASSIGN(Fd file, OwnFd(mkostemp(path.data(), O_CLOEXEC), "making a temporary file"));
  unlink(path.c_str());
  return file;
}

// $TMPDIR may be in memory, so it is the second choice. It is also used if `file` is a mount point,
// because its folder is then on another file system.
Result<Fd> MakeFileBeside(const Location& file, const struct statx& old) {
  if ((old.stx_attributes & STATX_ATTR_MOUNT_ROOT) == 0) {
    if (Result<Fd> made = MakeUnnamedFile(DescriptorPath(file.folder.get()))) return made;
  }
  return MakeTemporaryFile();
}

class Unpacker {
 public:
  Unpacker(int input, const UnpackOptions* options) : reader_(input), options_(*options) {}

  Result<Unpacked> Run(const std::string& destination) {
    TRY(Advance());
    const bool has_item = options_.item != kContents;
    if (has_item && (!entry_ || !entry_->path.empty())) return Unexpected();
    TRY_ASSIGN(Location place, FindPlace(destination));
    if (!has_item || entry_->type == Entry::Type::kFolder) {
      TRY(FillFolder(place));
    } else {
      TRY(entry_->type == Entry::Type::kFile ? PlaceFile(std::move(place)) : Unexpected());
    }
    return outcome_;
  }

 private:
  // Where the item goes, or the folder for the contents.
  Result<Location> FindPlace(std::string destination) const {
    LocateOptions how{options_.in_guest, NewFolderMode(options_)};
    if (options_.item == kContents) {
      // Folder::Open makes the last part, so that it gets the archive's mode.
      while (destination.size() > 1 && destination.ends_with('/')) destination.pop_back();
      return Locate(destination, how);
    }
    if (!options_.in_guest && !destination.ends_with('/')) how.make_parents.reset();
    TRY_ASSIGN(Location place, Locate(destination, how));
    if (!place.IsFolder()) return place;
    const std::string path = JoinPath(destination, options_.item);
    // The user did not name a link that is in the item's place, so the host does not follow it.
    if (options_.in_guest) return Locate(path, how);
    return Location{std::move(place.folder), options_.item, path};
  }

  Error Unexpected() const {
    return MakeError(ErrorKind::kInvalid, "the archive should hold the file or folder ",
                     Quote(options_.item), ", and nothing else");
  }

  Result<> DropItemName(std::string* path) const {
    if (options_.item == kContents) return Ok();
    if (path->substr(0, path->find('/')) != options_.item) return Unexpected();
    path->erase(0, options_.item.size() + 1);
    return Ok();
  }

  Result<> Advance() {
    TRY_ASSIGN(entry_, reader_.Next());
    if (!entry_) return Ok();
    ++outcome_.entries;
    if (entry_->type == Entry::Type::kHardLink) TRY(DropItemName(&entry_->target));
    return DropItemName(&entry_->path);
  }

  void NoteSkipped() {
    --outcome_.entries;
    if (++outcome_.skipped > kMaxSkippedNames) return;
    outcome_.skipped_names.push_back(
        Quote(options_.item == kContents ? entry_->path : JoinPath(options_.item, entry_->path)));
  }

  Result<> ExpectEnd() {
    TRY(Advance());
    return entry_ ? Unexpected() : Ok();
  }

  Result<> FillFolder(const Location& place) {
    Folder folder(&options_);
    TRY(folder.Open(place));
    while (entry_) {
      TRY_ASSIGN(const bool is_made, folder.Add(*entry_, &reader_));
      if (!is_made) NoteSkipped();
      TRY(Advance());
    }
    return folder.Finish();
  }

  Result<> PlaceFile(Location place) {
    entry_->path = place.name;
    const int folder = place.folder.get();
    const int flags = place.is_proc_link ? 0 : AT_SYMLINK_NOFOLLOW;
    struct statx old{};
    if (statx(folder, place.name.c_str(), flags, STATX_BASIC_STATS, &old) < 0 ||
        S_ISLNK(old.stx_mode))
      return CreateFile(std::move(place));
    if (!S_ISREG(old.stx_mode)) return WriteToNode(place);
    TRY(CheckSystem(faccessat(folder, place.name.c_str(), W_OK, AT_EACCESS), "writing ",
                    Quote(place.path)));
    return CanRenameOver(place, old) ? CreateFile(std::move(place)) : Overwrite(place, old);
  }

  Result<> CreateFile(Location place) {
    Folder folder(&options_);
    TRY(folder.Open({std::move(place.folder), ".", ParentPath(place.path)}));
    TRY(folder.Add(*entry_, &reader_));
    TRY(ExpectEnd());
    return folder.Finish();
  }

  Result<> WriteToNode(const Location& place) {
    // In a guest, nobody could interrupt the wait for a FIFO's reader.
    TRY_ASSIGN(const Fd node, place.Open(O_WRONLY | (options_.in_guest ? O_NONBLOCK : 0)));
    TRY(CheckSystem(fcntl(node.get(), F_SETFL, 0), "writing ", Quote(place.path)));
    TRY(reader_.CopyTo(*entry_, node.get(), false));
    return ExpectEnd();
  }

  // Keeps the old content until all of the new has arrived and the disk has space for it.
  Result<> Overwrite(const Location& place, const struct statx& old) {
    const Entry entry = *entry_;
    const std::string action = StrCat("writing ", Quote(place.path));
    TRY_ASSIGN(const Fd file, place.Open(O_WRONLY));
    TRY_ASSIGN(const Fd whole, MakeFileBeside(place, old));
    TRY(reader_.CopyTo(entry, whole.get(), true));
    TRY(ExpectEnd());
    if (const Result<> written = Rewrite(whole.get(), file.get()); !written)
      return written.error().In(action);
    // These two fail unless the caller owns the file, which is no error.
    if (options_.in_guest) fchmod(file.get(), entry.mode);
    SetModified(file.get(), entry.modified);
    return options_.flush ? CheckSystem(fsync(file.get()), action) : Ok();
  }

  Reader reader_;
  const UnpackOptions& options_;
  std::optional<Entry> entry_;  // Its paths are relative to the item.
  Unpacked outcome_;
};

}  // namespace

Result<Fd> MakeTemporaryFile() {
  const char* folder = std::getenv("TMPDIR");
  std::error_code ignored;
  const bool is_usable = folder != nullptr && std::filesystem::is_directory(folder, ignored);
  return MakeUnnamedFile(is_usable ? folder : "/tmp");
}

Result<Unpacked> Unpack(int input, const std::string& destination, const UnpackOptions& options) {
  return Unpacker(input, &options).Run(destination);
}

}  // namespace space::tar
