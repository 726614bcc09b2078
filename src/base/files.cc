#include "base/files.h"

#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/pages.h"

namespace space {
namespace {

Result<> CopyRange(int from, int to, off_t start, off_t end) {
  std::string buffer(std::min<size_t>(end - start, 256 * kKiB), '\0');
  while (start < end) {
    const size_t wanted = std::min<size_t>(end - start, buffer.size());
    const ssize_t count = TEMP_FAILURE_RETRY(pread(from, buffer.data(), wanted, start));
    TRY(CheckSystem(count, "reading a file to copy"));
    if (count == 0) return MakeError(ErrorKind::kInternal, "a file shrank while it was copied");
    const std::string_view piece(buffer.data(), count);
    if (!IsZero(piece)) TRY(WriteAllAt(to, piece, start));
    start += count;
  }
  return Ok();
}

}  // namespace

Result<std::string> ReadFile(const std::string& path, size_t limit) {
  // O_NONBLOCK: a FIFO in a file's place must not hang its reader.
  TRY_ASSIGN(const Fd file, Open(path, O_RDONLY | O_NONBLOCK));
  Result<std::string> data = ReadAll(file.get(), limit);
  if (!data) return data.error().In(Quote(path));
  return data;
}

Result<> WriteFile(const std::string& path, std::string_view data, mode_t mode) {
  TRY_ASSIGN(const Fd file, Open(path, O_WRONLY | O_CREAT | O_TRUNC, mode));
  if (auto written = WriteAll(file.get(), data); !written) return written.error().In(Quote(path));
  return Ok();
}

Result<> ReplaceFile(const std::string& path, std::string_view data, mode_t mode) {
  const std::string temporary = StrCat(path, ".", getpid(), ".new");
  unlink(temporary.c_str());
  TRY_ASSIGN(const Fd file, Open(temporary, O_WRONLY | O_CREAT | O_EXCL, mode));
  Result<> replaced = CheckSystem(fchmod(file.get(), mode), "setting the mode of ", path);
  if (replaced) replaced = WriteAll(file.get(), data);
  if (replaced) replaced = CheckSystem(fsync(file.get()), "flushing ", path);
  if (replaced) replaced = Rename(temporary, path);
  if (!replaced) {
    unlink(temporary.c_str());
    return replaced;
  }
  TRY_ASSIGN(const Fd directory, Open(ParentPath(path), O_RDONLY | O_DIRECTORY));
  return CheckSystem(fsync(directory.get()), "flushing the directory of ", path);
}

bool IsInMemory(const std::string& path) {
  struct statfs system{};
  return statfs(path.c_str(), &system) == 0 && system.f_type == TMPFS_MAGIC;
}

bool Exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

Result<> MakeDirectories(const std::string& path, mode_t mode) {
  if (mkdir(path.c_str(), mode) == 0) return Ok();
  int number = errno;
  if (const std::string parent = ParentPath(path); number == ENOENT && parent != path) {
    TRY(MakeDirectories(parent, mode | 0700));
    if (mkdir(path.c_str(), mode) == 0) return Ok();
    number = errno;
  }
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) return Ok();
  return ErrnoError(number, StrCat("making the directory ", Quote(path)));
}

Result<> Rename(const std::string& from, const std::string& to) {
  const std::string action = StrCat("renaming ", Quote(from), " to ", Quote(to));
  return CheckSystem(rename(from.c_str(), to.c_str()), action);
}

Result<> RemoveTree(const std::string& path) {
  std::error_code error;
  // It gives up at a file that something else has just removed.
  do std::filesystem::remove_all(path, error);
  while (error == std::errc::no_such_file_or_directory && Exists(path));
  if (error == std::errc::no_such_file_or_directory) return Ok();
  if (error) return ErrnoError(error.value(), StrCat("removing ", Quote(path)));
  return Ok();
}

Result<std::vector<std::string>> ListDirectory(const std::string& path) {
  std::error_code error;
  std::vector<std::string> names;
  for (std::filesystem::directory_iterator at(path, error), end; !error && at != end;
       at.increment(error)) {
    names.push_back(BaseName(at->path().native()));
  }
  if (error) return ErrnoError(error.value(), StrCat("listing ", Quote(path)));
  std::ranges::sort(names);
  return names;
}

Result<std::string> RealPath(const std::string& path) {
  std::error_code error;
  std::string real = std::filesystem::canonical(path, error);
  if (error) return ErrnoError(error.value(), Quote(path));
  return real;
}

std::string JoinPath(std::string_view directory, std::string_view name) {
  return StrCat(directory, directory.ends_with('/') ? "" : "/", name);
}

std::string ParentPath(std::string_view path) {
  const size_t slash = path.rfind('/', path.find_last_not_of('/'));
  if (slash == std::string_view::npos) return ".";
  return std::string(path.substr(0, std::max<size_t>(slash, 1)));
}

std::string BaseName(std::string_view path) {
  while (path.ends_with('/')) path.remove_suffix(1);
  return std::string(path.substr(path.rfind('/') + 1));
}

Result<uint64_t> FileSize(int fd) {
  struct stat status{};
  TRY(CheckSystem(fstat(fd, &status), "reading a file's size"));
  return static_cast<uint64_t>(status.st_size);
}

Result<uint64_t> FreeDiskSpace(int fd) {
  struct statvfs disk{};
  TRY(CheckSystem(fstatvfs(fd, &disk), "measuring the disk"));
  return disk.f_bavail * disk.f_frsize;
}

Result<> CopySparse(int from, int to) {
  if (ioctl(to, FICLONE, from) == 0) return Ok();
  TRY_ASSIGN(const uint64_t size, FileSize(from));
  TRY(CheckSystem(ftruncate(to, static_cast<off_t>(size)), "sizing a copy"));
  for (off_t hole = 0;;) {
    const off_t data = lseek(from, hole, SEEK_DATA);
    if (data < 0 && errno == ENXIO) return Ok();
    TRY(CheckSystem(data, "looking for data"));
    hole = lseek(from, data, SEEK_HOLE);
    TRY(CheckSystem(hole, "looking for a hole"));
    TRY(CopyRange(from, to, data, hole));
  }
}

Result<Fd> MakeMemoryFile(const std::string& name) {
  return OwnFd(memfd_create(name.c_str(), MFD_CLOEXEC | MFD_ALLOW_SEALING), "making a memory file");
}

Result<> Seal(int memory_file) {
  constexpr int kAll = F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE;
  return CheckSystem(fcntl(memory_file, F_ADD_SEALS, kAll), "sealing a memory file");
}

Result<Fd> MakeSealedFile(const std::string& name, std::string_view content) {
  TRY_ASSIGN(Fd file, MakeMemoryFile(name));
  TRY(WriteAll(file.get(), content));
  TRY(Seal(file.get()));
  return file;
}

}  // namespace space
