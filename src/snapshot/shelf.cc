#include "snapshot/shelf.h"

#include "snapshot/garbage.h"

namespace space::snapshot {
namespace {

template <typename T>
Result<T> Read(const Shelf& shelf, BlobId id, size_t limit,
               Result<T> (*open)(std::string_view, BlobId, std::string_view)) {
  const Result<std::string> bytes = shelf.store->Get(id.Under(shelf.folder), limit);
  if (!bytes && bytes.error().kind == ErrorKind::kNotFound)
    return shelf.Damaged(id, "it is missing");
  Result<T> opened = bytes ? open(shelf.key, id, *bytes) : bytes.error();
  if (opened) return opened;
  if (opened.error().kind == ErrorKind::kConflict) return shelf.Damaged(id, opened.error().message);
  return opened.error().In(StrCat("the chunk ", id.Under(shelf.folder)));
}

}  // namespace

Result<Blob> Shelf::Get(BlobId id) const { return Read(*this, id, kMaxBlobBytes, OpenBlob); }

Result<std::string> Shelf::GetIndex(BlobId id) const {
  constexpr size_t kLongestHead = 8 * kKiB;
  return Read(*this, id, kLongestHead, OpenIndex);
}

Error Shelf::Damaged(BlobId id, std::string_view how) const {
  return MakeError(ErrorKind::kConflict, "the chunk ", id.Under(folder), " is damaged: ", how,
                   "; restore it from a backup, or roll back to another checkpoint")
      .With("reason", "snapshot_damaged");
}

Result<BlobId> Deposit::Put(const Blob& blob) {
  BlobId id = NameBlob(shelf_.key, blob);
  if (epoch_) id = InEpoch(id, *epoch_);
  lease_.Hold(id);
  if (shelf_.Get(id)) return id;
  const std::string bytes = SealBlob(shelf_.key, id, blob);
  TRY(shelf_.store->Put(id.Under(shelf_.folder), bytes));
  stored_bytes_ += bytes.size();
  return id;
}

// Also those that were there already, which a writer that died may have left.
Result<> Deposit::Persist() const {
  std::vector<std::string> names;
  for (const BlobId id : lease_.held()) names.push_back(id.Under(shelf_.folder));
  return shelf_.store->Persist(names);
}

}  // namespace space::snapshot
