#include "snapshot/backup.h"

#include <algorithm>
#include <mutex>

#include "base/crypto.h"
#include "snapshot/parallel.h"

namespace space::snapshot {
namespace {

constexpr size_t kAtOnce = 8;
constexpr size_t kBatch = 1000;
constexpr uint64_t kLargestBlob = 256 * kMiB;
constexpr uint64_t kLargestContents = 4 * kGiB;
constexpr std::string_view kFirstLine = "space backup 1\n";
constexpr std::string_view kLastLine = "end\n";

std::string InPlace(const std::string& name) { return "blobs/" + name; }

// Calls `copy` for several blobs at once. `copy` returns the name that it stored, or "" for none.
class Copier {
 public:
  using Copy = std::function<Result<std::string>(const BlobInfo&)>;
  Copier(BlobStore* to, Copy copy) : to_(to), copy_(std::move(copy)) {}

  Result<> Add(const BlobInfo& blob) {
    if (blob.size > kLargestBlob)
      return MakeError(ErrorKind::kTooLarge, blob.name, " is too large to be one of space's blobs");
    batch_.push_back(blob);
    if (batch_.size() == kBatch) TRY(Flush());
    return Ok();
  }

  Result<Copied> AddAllOf(BlobStore* from) {
    TRY(from->Walk("", [this](const BlobInfo& blob) { return Add(blob); }));
    return Flush();
  }

  Result<Copied> Flush() {
    std::vector<std::string> names(batch_.size());
    TRY(InParallel(batch_.size(), kAtOnce, [&](size_t i) -> Result<> {
      TRY_ASSIGN(names[i], copy_(batch_[i]));
      return Ok();
    }));
    for (size_t i = 0; i < names.size(); ++i)
      copied_.new_bytes += names[i].empty() ? 0 : batch_[i].size;
    copied_.blobs += std::exchange(batch_, {}).size();
    std::erase(names, std::string());
    TRY(to_->Persist(names));
    return copied_;
  }

 private:
  BlobStore* to_;
  Copy copy_;
  std::vector<BlobInfo> batch_;
  Copied copied_;
};

Result<bool> Has(BlobStore* store, const std::string& name, uint64_t size) {
  const Result<BlobInfo> there = store->Stat(name);
  if (!there && there.error().kind != ErrorKind::kNotFound) return there.error();
  return there && there->size == size;
}

}  // namespace

Result<Copied> CopyBlobs(BlobStore* from, BlobStore* to) {
  const auto copy = [&](const BlobInfo& blob) -> Result<std::string> {
    TRY_ASSIGN(const bool is_there, Has(to, blob.name, blob.size));
    if (is_there) return std::string();
    TRY_ASSIGN(const std::string bytes, from->Get(blob.name, kLargestBlob));
    TRY(to->Put(blob.name, bytes));
    return blob.name;
  };
  return Copier(to, copy).AddAllOf(from);
}

Backup Backup::New(BlobStore* place) {
  std::string id = FormatTimestamp(Now());
  std::erase_if(id, [](char each) { return each == '-' || each == ':'; });
  return {place, std::move(id)};
}

Result<Backup> Backup::Open(BlobStore* place, const std::string& id) {
  TRY_ASSIGN(std::vector<std::string> ids, place->List("backups"));
  for (std::ranges::sort(ids); !ids.empty(); ids.pop_back()) {
    if (!id.empty() && ids.back() != id) continue;
    Backup backup(place, ids.back());
    const Result<> read = backup.ReadContents();
    if (read) return backup;
    if (read.error().kind != ErrorKind::kNotFound) return read.error();
  }
  return MakeError(ErrorKind::kNotFound, "there is no complete backup",
                   id.empty() ? "" : " " + Quote(id), " in that place");
}

Result<> Backup::ReadContents() {
  TRY_ASSIGN(const std::string text, place_->Get(Name("contents"), kLargestContents));
  const Error damaged = MakeError(ErrorKind::kInvalid, Name("contents"),
                                  " is damaged, or of a newer release; name another backup, or "
                                  "remove this one");
  if (!text.starts_with(kFirstLine) || !text.ends_with(StrCat('\n', kLastLine))) return damaged;
  const std::string_view lines = std::string_view(text).substr(
      kFirstLine.size(), text.size() - kFirstLine.size() - kLastLine.size());
  for (const std::string_view line : Split(lines, '\n')) {
    if (line.empty()) continue;
    const std::vector<std::string_view> fields = Split(line, ' ');
    const auto size = fields.size() == 3 ? ParseInt<uint64_t>(fields[1]) : std::nullopt;
    if (!size || !IsBlobName(fields[2])) return damaged;
    contents_[std::string(fields[2])] = {*size, std::string(fields[0])};
  }
  return Ok();
}

Result<Copied> Backup::CopyFrom(BlobStore* bucket) {
  // Only what a complete backup names is known to be whole.
  Result<Backup> latest = Open(place_, "");
  if (!latest && latest.error().kind == ErrorKind::kUnavailable) return latest.error();
  std::map<std::string, Entry> known;
  if (latest) known = std::move(latest->contents_);
  std::mutex mutex;
  const auto note = [&](const std::string& name, Entry entry) {
    const std::lock_guard lock(mutex);
    contents_[name] = std::move(entry);
  };
  const auto copy = [&](const BlobInfo& blob) -> Result<std::string> {
    if (blob.name.starts_with("garbage/")) return std::string();
    if (const auto found = known.find(blob.name); found != known.end()) {
      TRY_ASSIGN(const bool is_there, Has(place_, InPlace(blob.name), found->second.size));
      if (is_there) {
        note(blob.name, found->second);
        return std::string();
      }
    }
    const Result<std::string> bytes = bucket->Get(blob.name, kLargestBlob);
    // The garbage collector condemned this blob before the backup began.
    if (!bytes && bytes.error().kind == ErrorKind::kNotFound) return std::string();
    if (!bytes) return bytes.error();
    TRY(place_->Put(InPlace(blob.name), *bytes));
    note(blob.name, {bytes->size(), ToHex(Sha256(*bytes))});
    return InPlace(blob.name);
  };
  TRY_ASSIGN(Copied copied, Copier(place_, copy).AddAllOf(bucket));
  copied.blobs = contents_.size();
  return copied;
}

Result<> Backup::Finish(int dump) const {
  std::string text(kFirstLine);
  for (const auto& [name, entry] : contents_)
    text += StrCat(entry.digest, ' ', entry.size, ' ', name, '\n');
  text += kLastLine;
  if (text.size() > kLargestContents)
    return MakeError(ErrorKind::kTooLarge, "the bucket has too many blobs for one backup");
  TRY(place_->PutFile(Name("database.dump"), dump));
  TRY(place_->Put(Name("contents"), text));
  return place_->Persist({Name("contents")});
}

Result<> Backup::ReadDump(int dump) const { return place_->GetFile(Name("database.dump"), dump); }

Result<Copied> Backup::CopyTo(BlobStore* bucket) const {
  Copier copier(bucket, [&](const BlobInfo& blob) -> Result<std::string> {
    TRY_ASSIGN(const bool is_there, Has(bucket, blob.name, blob.size));
    if (is_there) return std::string();
    const Result<std::string> bytes = place_->Get(InPlace(blob.name), kLargestBlob);
    if (!bytes && bytes.error().kind != ErrorKind::kNotFound) return bytes.error();
    if (!bytes || ToHex(Sha256(*bytes)) != contents_.at(blob.name).digest) {
      return MakeError(ErrorKind::kInvalid, "the backup's ", InPlace(blob.name), " is ",
                       bytes ? "damaged" : "missing", "; to do without it, take its line out of ",
                       Name("contents"));
    }
    TRY(bucket->Put(blob.name, *bytes));
    return blob.name;
  });
  for (const auto& [name, entry] : contents_) TRY(copier.Add({name, entry.size}));
  return copier.Flush();
}

}  // namespace space::snapshot
