#include <unistd.h>

#include <filesystem>
#include <set>

#include "base/files.h"
#include "base/id.h"
#include "base/pages.h"
#include "snapshot/blob_store.h"

namespace space::snapshot {
namespace {

constexpr std::string_view kDrafts = ".drafts";

class DirectoryStore final : public BlobStore {
 public:
  explicit DirectoryStore(std::string directory) : directory_(std::move(directory)) {}

  Result<> Put(const std::string& name, std::string_view bytes) override {
    std::error_code ignored;
    if (std::filesystem::space(directory_, ignored).available < bytes.size() + kLeftFree) {
      return MakeError(ErrorKind::kNoSpace, "the snapshot would leave the host's disk less than ",
                       kLeftFree / kMiB, " MiB free");
    }
    const std::string draft = Path(JoinPath(kDrafts, NewUuid()));
    Result<> outcome = Publish(draft, Path(name), bytes);
    if (!outcome) unlink(draft.c_str());
    return outcome;
  }

  Result<> Persist(const std::vector<std::string>& names) override {
    std::set<std::string, std::greater<>> paths = {"."};  // Each before its directory.
    for (const std::string& name : names) {
      for (std::string path = name; paths.insert(path).second;) path = ParentPath(path);
    }
    for (const std::string& path : paths) {
      TRY_ASSIGN(const Fd file, Open(Path(path), O_RDONLY));
      TRY(CheckSystem(fsync(file.get()), "flushing ", path));
    }
    return Ok();
  }

  Result<std::string> Get(const std::string& name, size_t limit) override {
    TRY_ASSIGN(const Fd file, Open(Path(name), O_RDONLY));
    TRY_ASSIGN(const uint64_t size, FileSize(file.get()));
    std::string bytes(std::min(size, limit), '\0');
    TRY(ReadAllAt(file.get(), bytes, 0));
    return bytes;
  }

  Result<std::vector<std::string>> List(const std::string& folder) override {
    return Exists(Path(folder)) ? ListDirectory(Path(folder)) : std::vector<std::string>();
  }

  Result<> Remove(const std::string& name) override { return RemoveTree(Path(name)); }

 private:
  static Result<> Publish(const std::string& draft, const std::string& path,
                          std::string_view bytes) {
    TRY_ASSIGN(const Fd file, Open(draft, O_WRONLY | O_CREAT | O_EXCL));
    TRY(WriteAll(file.get(), bytes));
    // So that Persist finds most of its work done, and pays for one commit of the journal.
    sync_file_range(file.get(), 0, 0, SYNC_FILE_RANGE_WRITE);
    TRY(MakeDirectories(ParentPath(path), 0700));
    return Rename(draft, path);
  }

  std::string Path(std::string_view name) const { return JoinPath(directory_, name); }

  std::string directory_;
};

}  // namespace

Result<std::unique_ptr<BlobStore>> OpenDirectoryStore(const std::string& directory) {
  const std::string drafts = JoinPath(directory, kDrafts);
  TRY(MakeDirectories(drafts, 0700));
  TRY_ASSIGN(const std::vector<std::string> leftovers, ListDirectory(drafts));
  for (const std::string& name : leftovers) TRY(RemoveTree(JoinPath(drafts, name)));
  return std::make_unique<DirectoryStore>(directory);
}

}  // namespace space::snapshot
