// Makes an archive's entries in one folder. No entry can reach outside it: each is made relative to
// an open folder, a link in its path is followed only if it stays inside, and an existing file is
// replaced by a rename, never written to.
#pragma once

#include <sys/stat.h>

#include <map>
#include <set>

#include "tar/location.h"
#include "tar/reader.h"
#include "tar/unpack.h"

namespace space::tar {

class Folder {
 public:
  explicit Folder(const UnpackOptions* options);
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  // Without Finish, replacements that are still waiting are deleted, and the old files stay.
  ~Folder();

  // Makes the folder if it is missing.
  Result<> Open(const Location& root);
  // `entry` must be the last that `reader` gave. Skips a device or FIFO, and returns false.
  Result<bool> Add(const Entry& entry, Reader* reader);
  Result<> Finish();

 private:
  // Where an entry was made: under its own name, or beside an `old` one that it is to replace.
  struct Made {
    int folder = -1;
    std::string name;
    std::optional<struct stat> old;
  };
  // Set last: making entries in a folder changes its time, and its mode may forbid making them.
  struct Attributes {
    std::string path;
    std::optional<mode_t> mode;
    timespec modified;
  };
  using Maker = std::function<int(const Made&)>;

  Result<> Remember(const struct stat& made, size_t bytes);
  Result<> Note(int folder, bool is_new);
  Result<int> Enter(const std::string& path);
  Result<Fd> Descend(int parent, const std::string& path);
  Result<Made> Make(const std::string& path, const Maker& make);
  Result<> Keep(const Entry& entry, const Made& made);
  Result<> AddFolder(const Entry& entry);
  Result<> AddFile(const Entry& entry, Reader* reader);
  Result<> AddSymlink(const Entry& entry);
  Result<> AddHardLink(const Entry& entry);
  Result<> Replace();
  Result<> Flush() const;
  void SetAttributes();

  const UnpackOptions& options_;
  mode_t umask_;
  uint64_t next_temporary_ = 0;
  Fd root_;
  std::string entered_path_;
  Fd entered_;
  std::map<dev_t, Fd> file_systems_;
  std::set<std::pair<dev_t, ino_t>> made_;
  std::map<std::string, std::string> waiting_;  // From a path to its replacement's name.
  uint64_t waiting_bytes_ = 0;
  std::vector<Attributes> folders_;
  size_t memory_ = 0;
};

// The mode of a folder that has no entry in the archive. In a guest, no umask narrows it.
inline mode_t NewFolderMode(const UnpackOptions& options) { return options.in_guest ? 0755 : 0777; }

// Does nothing if the file system or the file's owner does not allow it.
void SetModified(int file, timespec modified);

}  // namespace space::tar
