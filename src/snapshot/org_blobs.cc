#include "snapshot/org_blobs.h"

#include "base/reasons.h"
#include "snapshot/garbage.h"

namespace space::snapshot {
namespace {

template <typename T>
Result<T> Read(const OrgBlobs& blobs, BlobId id, size_t limit,
               Result<T> (*open)(std::string_view, BlobId, std::string_view)) {
  const Result<std::string> bytes = blobs.store->Get(id.Under(blobs.folder), limit);
  if (!bytes && bytes.error().kind == ErrorKind::kNotFound)
    return blobs.Damaged(id, "it is missing");
  Result<T> opened = bytes ? open(blobs.key, id, *bytes) : bytes.error();
  if (opened) return opened;
  // A failure of the store, of whatever kind, says nothing about the blob.
  if (bytes && opened.error().kind == ErrorKind::kConflict)
    return blobs.Damaged(id, opened.error().message);
  return opened.error().In(StrCat("the chunk ", id.Under(blobs.folder)));
}

}  // namespace

Result<Blob> OrgBlobs::Get(BlobId id) const { return Read(*this, id, kMaxBlobBytes, OpenBlob); }

Result<std::string> OrgBlobs::GetIndex(BlobId id) const {
  constexpr size_t kLongestHead = 8 * kKiB;
  return Read(*this, id, kLongestHead, OpenIndex);
}

Error OrgBlobs::Damaged(BlobId id, std::string_view how) const {
  return MakeError(ErrorKind::kConflict, "the chunk ", id.Under(folder), " is damaged: ", how,
                   "; restore it from a backup, or roll back to another checkpoint")
      .Because(reason::kSnapshotDamaged);
}

Result<BlobId> BlobWriter::Put(const Blob& blob) {
  BlobId id = NameBlob(blobs_.key, blob);
  if (cycle_) id = InCycle(id, *cycle_);
  lease_.Hold(id);
  if (blobs_.Get(id)) return id;
  const std::string bytes = SealBlob(blobs_.key, id, blob);
  TRY(blobs_.store->Put(id.Under(blobs_.folder), bytes));
  stored_bytes_ += bytes.size();
  return id;
}

// Includes blobs that existed already, since a writer that died may have left them unflushed.
Result<> BlobWriter::Persist() const {
  std::vector<std::string> names;
  for (const BlobId id : lease_.held()) names.push_back(id.Under(blobs_.folder));
  return blobs_.store->Persist(names);
}

}  // namespace space::snapshot
