// Blocking operations on whole files and directories.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/fd.h"
#include "base/units.h"

namespace space {

Result<std::string> ReadFile(const std::string& path, size_t limit = 4 * kMiB);
// Writes in place, as /proc, /sys and cgroup files need.
Result<> WriteFile(const std::string& path, std::string_view data, mode_t mode = 0644);
// After a crash, `path` holds either all of `data` or what it held before.
Result<> ReplaceFile(const std::string& path, std::string_view data, mode_t mode);

// Whether it is on a tmpfs.
bool IsInMemory(const std::string& path);
bool Exists(const std::string& path);
Result<> MakeDirectories(const std::string& path, mode_t mode);
Result<> Rename(const std::string& from, const std::string& to);
// Never follows symbolic links. A missing path is not an error.
Result<> RemoveTree(const std::string& path);
// The sorted names in a directory.
Result<std::vector<std::string>> ListDirectory(const std::string& path);

// The absolute path of a file that exists, with its links resolved.
Result<std::string> RealPath(const std::string& path);
std::string JoinPath(std::string_view directory, std::string_view name);
std::string ParentPath(std::string_view path);
std::string BaseName(std::string_view path);

Result<uint64_t> FileSize(int fd);
// What an unprivileged user may still write to the file system that holds `fd`.
Result<uint64_t> FreeDiskSpace(int fd);
// Copies into an empty file: by reflink where the file system can, and otherwise keeping holes.
Result<> CopySparse(int from, int to);

Result<Fd> MakeMemoryFile(const std::string& name);
// From now on nobody, root included, can change the memory file.
Result<> Seal(int memory_file);
Result<Fd> MakeSealedFile(const std::string& name, std::string_view content);

}  // namespace space
