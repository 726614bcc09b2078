#include "snapshot/garbage.h"

#include <cstring>

#include "base/crypto.h"
#include "base/id.h"
#include "snapshot/collector.h"

namespace space::snapshot {
namespace {

constexpr size_t kCycleAt = kHashBytes - sizeof(uint32_t);
constexpr size_t kMaxNoteBytes = 16 * kMiB;

// A blob that was migrated from one machine's store gives an arbitrary number.
uint32_t CycleOf(BlobId id) {
  uint32_t cycle = 0;
  std::memcpy(&cycle, &id.bytes[kCycleAt], sizeof(cycle));
  return cycle;
}

}  // namespace

BlobId InCycle(BlobId id, uint32_t cycle) {
  Sha256(StrCat(id.str(), ' ', cycle)).copy(id.bytes.data(), kCycleAt);
  std::memcpy(&id.bytes[kCycleAt], &cycle, sizeof(cycle));
  return id;
}

Result<> Sweep::List() {
  return store_->Walk(folder_, [&](const BlobInfo& blob) {
    const auto id = BlobId::Parse(std::string_view(blob.name).substr(blob.name.rfind('/') + 1));
    if (id && id->Under(folder_) == blob.name) listed_.push_back(*id);
    return Ok();
  });
}

// A cycle after `newest` had not begun at List, so such a blob came from one machine's store.
Result<> Sweep::Condemn(uint32_t oldest, uint32_t newest, const std::vector<BlobId>& roots) {
  TRY_ASSIGN(const std::set<BlobId> reached, Reach(store_, folder_, roots));
  for (const BlobId id : std::exchange(listed_, {})) {
    const bool is_open = CycleOf(id) >= oldest && CycleOf(id) <= newest;
    if (!is_open && !reached.contains(id)) condemned_.insert(id);
  }
  return Ok();
}

// This round must condemn a noted blob too, as the database may have been restored from a backup.
Result<uint64_t> Sweep::Remove(Timestamp now, Duration retention) {
  uint64_t removed = 0;
  TRY_ASSIGN(const std::vector<std::string> notes, store_->List(Notes()));
  for (const std::string& note : notes) {
    const std::string name = StrCat(Notes(), '/', note);
    const auto time = ParseInt<int64_t>(std::string_view(note).substr(0, note.find('_')));
    if (!time) continue;
    const Result<std::string> ids = store_->Get(name, kMaxNoteBytes);
    if (!ids && ids.error().kind == ErrorKind::kNotFound) continue;
    if (!ids) return ids.error();
    const bool is_due = FromMicros(*time) <= now - retention;
    for (size_t at = 0; at + kHashBytes <= ids->size(); at += kHashBytes) {
      BlobId id;
      ids->copy(id.bytes.data(), kHashBytes, at);
      if (condemned_.erase(id) == 0 || !is_due) continue;
      TRY(store_->Remove(id.Under(folder_)));
      ++removed;
    }
    if (is_due) TRY(store_->Remove(name));
  }
  TRY(Note(now));
  return removed;
}

Result<> Sweep::Note(Timestamp now) {
  while (!condemned_.empty()) {
    std::string ids;
    while (!condemned_.empty() && ids.size() < kMaxNoteBytes)
      ids.append(condemned_.extract(condemned_.begin()).value().bytes.data(), kHashBytes);
    TRY(store_->Put(StrCat(Notes(), '/', ToMicros(now), '_', NewUuid()), ids));
  }
  return Ok();
}

}  // namespace space::snapshot
