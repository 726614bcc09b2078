// Archives that clients have sent for builds. The host never looks inside one. Their files are
// unnamed, so they vanish with the server, however it ends. A cluster keeps them as SharedFiles.
#pragma once

#include <map>

#include "base/fd.h"
#include "base/id.h"
#include "io/thread_pool.h"

namespace space::host {
class SharedFiles;
}

namespace space::image {

struct Archive {
  Fd file;
  uint64_t bytes = 0;
  std::string digest;  // "sha256:" and hex.
};
using ArchivePtr = std::shared_ptr<const Archive>;

// Appends to a file, unless that would leave its file system nearly full. It blocks.
Result<> AppendIfSpace(int file, std::string_view data);

class Uploads {
 public:
  static constexpr Duration kLifetime = 1h;  // From the last use.
  // Beyond this many for an organisation, or this many times `max_bytes`, the least used go.
  static constexpr size_t kMaxKept = 256;
  static constexpr uint64_t kMaxKeptSizes = 4;
  static constexpr size_t kMaxArriving = 16;

  // Gives the next piece, and an empty one at the end.
  using Source = std::function<Async<std::string_view>()>;

  // `shared_files` is null on one machine.
  Uploads(ThreadPool* threads, std::string directory, uint64_t max_bytes,
          host::SharedFiles* shared_files = nullptr)
      : threads_(threads),
        directory_(std::move(directory)),
        max_bytes_(max_bytes),
        shared_files_(shared_files) {}

  // Keeps the archive under `key`, or under its digest if `key` is empty.
  Async<ArchivePtr> Receive(OrgId org, std::string key, Source source);
  // Both count as use.
  Async<ArchivePtr> Find(OrgId org, std::string key);
  Async<bool> Has(OrgId org, std::string key);
  void ForgetOld();

 private:
  struct Kept {
    ArchivePtr archive;
    Deadline until;
  };
  struct OrgUploads {
    std::map<std::string, Kept> kept;
    size_t arriving = 0;
  };

  Async<ArchivePtr> Store(Source source);
  Async<> Share(OrgId org, std::string key, ArchivePtr archive);
  void Trim(OrgUploads& uploads) const;

  ThreadPool* threads_;
  std::string directory_;
  uint64_t max_bytes_;
  host::SharedFiles* shared_files_;
  std::map<OrgId, OrgUploads> by_org_;
};

}  // namespace space::image
