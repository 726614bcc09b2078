#include "guest/open_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/files.h"
#include "guest/attributes.h"

namespace space::guest {
namespace {

Result<> RequireRegular(const struct stat& status, const std::string& path) {
  if (S_ISREG(status.st_mode)) return Ok();
  return MakeError(ErrorKind::kInvalid, Quote(path),
                   S_ISDIR(status.st_mode) ? " is a directory" : " is not a regular file");
}

// O_NONBLOCK: opening a FIFO must not wait for its other end.
Result<Fd> OpenRegular(const std::string& path, int flags, mode_t mode, uint64_t* size) {
  TRY_ASSIGN(Fd fd, Open(path, flags | O_NONBLOCK, mode));
  struct stat status{};
  TRY(CheckSystem(fstat(fd.get(), &status), "fstat"));
  TRY(RequireRegular(status, path));
  *size = status.st_size;
  return fd;
}

// EINVAL is no error: the file is not on a disk, as in /proc.
Result<> Flush(const Fd& file, const std::string& path) {
  if (fsync(file.get()) == 0 || errno == EINVAL) return Ok();
  return SystemError("writing ", Quote(path), " to the sandbox's disk");
}

// Whether `path`, or a directory above it, is one of `paths`.
bool LeadsThrough(std::string path, const std::set<std::string>& paths) {
  for (; !paths.contains(path); path = ParentPath(path)) {
    if (ParentPath(path) == path) return false;
  }
  return true;
}

}  // namespace

Result<std::shared_ptr<OpenFile>> OpenFile::ToRead(const std::string& path) {
  auto file = std::make_shared<OpenFile>();
  file->name_ = file->path_ = path;
  TRY_ASSIGN(file->fd_, OpenRegular(path, O_RDONLY, 0, &file->size_));
  // Files in /proc and /sys claim to hold nothing, or one page. Only reading them tells.
  if (file->size_ == 0 || file->size_ == 4 * kKiB) {
    TRY_ASSIGN(const std::string content, ReadAll(file->fd_.get(), 16 * kMiB));
    TRY_ASSIGN(file->fd_, MakeMemoryFile("copy"));
    TRY(WriteAll(file->fd_.get(), content));
    file->size_ = content.size();
  }
  return file;
}

Result<std::shared_ptr<OpenFile>> OpenFile::ToWrite(const wire::OpenToWrite& request, User user) {
  auto file = std::make_shared<OpenFile>();
  file->name_ = file->path_ = request.path;
  file->user_ = std::move(user);
  if (request.path.ends_with('/')) {
    return MakeError(ErrorKind::kInvalid, Quote(request.path), " names a directory, not a file");
  }
  if (request.parents) TRY(MakeDirectories(ParentPath(request.path), 0755));
  mode_t mode = request.mode.value_or(0644);
  if (request.append) {
    TRY_ASSIGN(file->fd_,
               OpenRegular(request.path, O_WRONLY | O_CREAT | O_APPEND, mode, &file->size_));
    return file;
  }

  // Replacing should look like writing in place: it follows links, needs the right to write, and
  // keeps the owner and mode.
  struct stat old{};
  const bool replacing = stat(request.path.c_str(), &old) == 0;
  if (replacing) {
    TRY(RequireRegular(old, request.path));
    if (faccessat(AT_FDCWD, request.path.c_str(), W_OK, AT_EACCESS) < 0) {
      return SystemError("writing ", Quote(request.path));
    }
    std::error_code error;
    file->path_ = std::filesystem::canonical(request.path, error);
    if (error) return ErrnoError(error.value(), Quote(request.path));
    mode = request.mode.value_or(old.st_mode & 0777);
  }
  std::string temporary = JoinPath(ParentPath(file->path_), StrCat(kUploadPrefix, "XXXXXX"));
  file->fd_.Reset(mkostemp(temporary.data(), O_CLOEXEC));
  if (!file->fd_) return SystemError("writing ", Quote(request.path));
  file->temporary_ = std::move(temporary);
  if (replacing && file->user_.uid == 0) {
    TRY(CheckSystem(fchown(file->fd_.get(), old.st_uid, old.st_gid), "keeping the owner"));
  }
  TRY(WriteAttributes(file->fd_.get(), request.attributes));
  TRY(CheckSystem(fchmod(file->fd_.get(), mode), "setting the mode"));
  return file;
}

Result<wire::FilesWritten> OpenFile::WriteMany(wire::WriteFiles request) {
  wire::FilesWritten written;
  if (request.files.empty()) return written;
  const wire::OpenToWrite first = request.files.front().target;
  TRY_ASSIGN(User user, FindUser(first.user));
  user.privileged = first.privileged;

  std::vector<std::shared_ptr<OpenFile>> files;
  {
    const ActAs acting(user);
    std::set<std::string> paths;
    for (auto& [target, data] : request.files) {
      target.path = ResolvePath(user, target.path);
      // The earlier files are not in place yet, so stop at a path that may depend on one of them.
      std::error_code error;
      const std::string real = std::filesystem::weakly_canonical(target.path, error);
      if (error || LeadsThrough(real, paths) || std::filesystem::is_symlink(target.path, error) ||
          target.append || target.user != first.user || target.privileged != first.privileged)
        break;
      const Result<std::shared_ptr<OpenFile>> file = ToWrite(target, user);
      if (!file || !(*file)->Write(0, data)) break;
      // This starts the writing, so that the first flush commits the journal for all the files.
      // Unlike sync_file_range, it passes through the overlay.
      posix_fadvise((*file)->fd_.get(), 0, 0, POSIX_FADV_DONTNEED);
      files.push_back(*file);
      paths.insert(real);
    }
  }
  files.erase(std::ranges::find_if(files, [](const auto& file) { return !Flush(file->fd_, ""); }),
              files.end());

  std::set<std::string> directories;
  {
    const ActAs acting(user);
    for (const std::shared_ptr<OpenFile>& file : files) {
      if (!Rename(file->temporary_, file->path_)) break;
      file->temporary_.clear();
      directories.insert(ParentPath(file->path_));
      written.paths.push_back(file->name_);
    }
  }
  for (const std::string& path : directories) {
    TRY_ASSIGN(const Fd directory, Open(path, O_RDONLY | O_DIRECTORY));
    TRY(Flush(directory, path));
  }
  return written;
}

wire::Done OpenFile::Abandon() {
  if (!temporary_.empty()) unlink(std::exchange(temporary_, {}).c_str());
  return {};
}

Result<wire::FileData> OpenFile::Read(uint64_t offset, uint32_t length) const {
  std::string data(std::min<size_t>(length, wire::kChunkBytes), '\0');
  size_t filled = 0;
  while (filled < data.size()) {
    const ssize_t count =
        pread(fd_.get(), &data[filled], data.size() - filled, static_cast<off_t>(offset + filled));
    if (count < 0) return SystemError("reading ", Quote(path_));
    if (count == 0) break;
    filled += count;
  }
  data.resize(filled);
  return wire::FileData{std::move(data)};
}

Result<wire::Done> OpenFile::Write(uint64_t offset, std::string_view data) const {
  if (auto written = WriteAllAt(fd_.get(), data, offset); !written) {
    return written.error().In(Quote(path_));
  }
  return wire::Done{};
}

Result<wire::Done> OpenFile::Commit() {
  if (const Result<> flushed = Flush(fd_, path_); !flushed) {
    Abandon();
    return flushed.error();
  }
  TRY_ASSIGN(const Fd directory, Open(ParentPath(path_), O_RDONLY | O_DIRECTORY));
  if (!temporary_.empty()) {
    const ActAs acting(user_);
    TRY(Rename(temporary_, path_));
    temporary_.clear();
  }
  TRY(Flush(directory, path_));
  return wire::Done{};
}

}  // namespace space::guest
