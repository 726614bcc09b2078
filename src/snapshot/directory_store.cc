#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <set>

#include "base/files.h"
#include "base/id.h"
#include "base/pages.h"
#include "snapshot/blob_store.h"
#include "snapshot/parallel.h"

namespace space::snapshot {
namespace {

constexpr std::string_view kDrafts = ".drafts";

class DirectoryStore final : public BlobStore {
 public:
  explicit DirectoryStore(std::string directory) : directory_(std::move(directory)) {}

  Result<> Put(const std::string& name, std::string_view bytes) override {
    return Add(name, bytes.size(), [bytes](int draft) { return WriteAll(draft, bytes); });
  }

  Result<> Persist(const std::vector<std::string>& names) override {
    std::set<std::string> unique = {"."};
    for (const std::string& name : names) {
      for (std::string path = name; unique.insert(path).second;) path = ParentPath(path);
    }
    // The file system serves flushes that overlap with one commit.
    constexpr size_t kFlushesAtOnce = 8;
    const std::vector<std::string> paths(unique.begin(), unique.end());
    return InParallel(paths.size(), kFlushesAtOnce, [&](size_t i) -> Result<> {
      TRY_ASSIGN(const Fd file, Open(Path(paths[i]), O_RDONLY));
      return CheckSystem(fsync(file.get()), "flushing ", paths[i]);
    });
  }

  Result<std::string> Get(const std::string& name, size_t limit) override {
    TRY_ASSIGN(const Fd file, Open(Path(name), O_RDONLY));
    TRY_ASSIGN(const uint64_t size, FileSize(file.get()));
    std::string bytes(std::min(size, limit), '\0');
    TRY(ReadAllAt(file.get(), bytes, 0));
    return bytes;
  }

  Result<std::vector<std::string>> List(const std::string& folder) override {
    if (!Exists(Path(folder))) return std::vector<std::string>();
    TRY_ASSIGN(std::vector<std::string> names, ListDirectory(Path(folder)));
    std::erase_if(names, [](const std::string& name) { return !IsBlobName(name); });
    return names;
  }

  Result<> Remove(const std::string& name) override { return RemoveTree(Path(name)); }

  Result<BlobInfo> Stat(const std::string& name) override {
    struct stat status{};
    TRY(CheckSystem(stat(Path(name).c_str(), &status), "examining ", name));
    if (!S_ISREG(status.st_mode)) return MakeError(ErrorKind::kNotFound, name, " is not a blob");
    return BlobInfo{name, static_cast<uint64_t>(status.st_size),
                    Timestamp(std::chrono::seconds(status.st_mtime))};
  }

  Result<Timestamp> ChangedAt(const std::string& name) override {
    struct stat status{};
    TRY(CheckSystem(stat(Path(name).c_str(), &status), "examining ", name));
    return FromMicros(status.st_mtim.tv_sec * 1'000'000 + status.st_mtim.tv_nsec / 1000);
  }

  Result<> Walk(const std::string& folder, const Visitor& visit) override {
    TRY_ASSIGN(const std::vector<std::string> parts, List(folder));
    for (const std::string& part : parts) {
      const std::string name = folder.empty() ? part : JoinPath(folder, part);
      const Result<BlobInfo> blob = Stat(name);
      if (!blob && blob.error().kind != ErrorKind::kNotFound) return blob.error();
      TRY(blob ? visit(*blob) : Walk(name, visit));
    }
    return Ok();
  }

  Result<> PutFile(const std::string& name, int file) override {
    struct stat status{};
    TRY(CheckSystem(fstat(file, &status), "examining the file for ", name));
    TRY(Add(name, status.st_blocks * 512, [file](int draft) { return CopySparse(file, draft); }));
    return Persist({name});
  }

  Result<> GetFile(const std::string& name, int file) override {
    TRY_ASSIGN(const Fd blob, Open(Path(name), O_RDONLY));
    TRY_ASSIGN(const uint64_t size, FileSize(blob.get()));
    TRY(CheckSystem(ftruncate(file, static_cast<off_t>(size)), "sizing a copy of ", name));
    std::string bytes;
    for (uint64_t at = 0; at < size; at += bytes.size()) {
      bytes.resize(std::min(size - at, kMiB));
      TRY(ReadAllAt(blob.get(), bytes, at));
      TRY(WriteLeavingHoles(file, bytes, at));
    }
    return Ok();
  }

 private:
  using Filler = std::function<Result<>(int draft)>;

  Result<> Add(const std::string& name, uint64_t bytes, const Filler& fill) {
    std::error_code ignored;
    if (std::filesystem::space(directory_, ignored).available < bytes + kLeftFree) {
      return MakeError(ErrorKind::kNoSpace, "the snapshot would leave the host's disk less than ",
                       kLeftFree / kMiB, " MiB free");
    }
    const std::string draft = Path(JoinPath(kDrafts, NewUuid()));
    Result<> outcome = Publish(draft, Path(name), fill);
    if (!outcome) unlink(draft.c_str());
    return outcome;
  }

  static Result<> Publish(const std::string& draft, const std::string& path, const Filler& fill) {
    TRY_ASSIGN(const Fd file, Open(draft, O_WRONLY | O_CREAT | O_EXCL));
    TRY(fill(file.get()));
    // Start writeback now, so that Persist has little left to do and needs one journal commit.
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
