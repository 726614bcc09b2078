#include "snapshot/collector.h"

namespace space::snapshot {

// A manifest links to maps, and those to chunks, which link to nothing and need not be read.
Result<std::set<BlobId>> Reach(BlobStore* store, const std::string& folder,
                               const std::vector<BlobId>& roots) {
  std::set<BlobId> reached(roots.begin(), roots.end());
  std::vector<BlobId> level(reached.begin(), reached.end());
  for (int depth = 0; depth < 2; ++depth) {
    for (const BlobId id : std::exchange(level, {})) {
      const Result<std::string> bytes = store->Get(id.Under(folder), kMaxBlobBytes);
      const Result<std::vector<BlobId>> links = bytes ? ReadLinks(*bytes) : bytes.error();
      if (!links) return links.error().In(StrCat("the chunk ", id.Under(folder)));
      for (const BlobId link : *links) {
        if (reached.insert(link).second) level.push_back(link);
      }
    }
  }
  return reached;
}

void Collector::Lease::Hold(BlobId id) {
  const std::lock_guard lock(collector_->mutex_);
  ++collector_->held_[id];
  held_.push_back(id);
}

Collector::Lease::~Lease() {
  const std::lock_guard lock(collector_->mutex_);
  collector_->ended_.insert(collector_->ended_.end(), held_.begin(), held_.end());
  if (!collector_->collecting_) collector_->ReleaseEnded();
}

void Collector::ReleaseEnded() {
  for (const BlobId id : std::exchange(ended_, {})) {
    if (--held_[id] == 0) held_.erase(id);
  }
}

Collector::Round::Round(Collector* collector) : collector_(collector) {
  const std::lock_guard lock(collector_->mutex_);
  collector_->collecting_ = true;
}

Collector::Round::~Round() {
  const std::lock_guard lock(collector_->mutex_);
  collector_->collecting_ = false;
  collector_->ReleaseEnded();
}

Result<> Collector::Round::Sweep(BlobStore* store, const std::string& folder,
                                 const std::vector<BlobId>& roots) {
  TRY_ASSIGN(const std::set<BlobId> reached, Reach(store, folder, roots));
  TRY_ASSIGN(const std::vector<std::string> groups, store->List(folder));
  for (const std::string& group : groups) {
    if (group.size() != 2) continue;
    TRY_ASSIGN(const std::vector<std::string> names, store->List(StrCat(folder, '/', group)));
    for (const std::string& name : names) {
      const std::optional<BlobId> id = BlobId::Parse(name);
      if (!id || reached.contains(*id)) continue;
      const std::lock_guard lock(collector_->mutex_);
      if (!collector_->held_.contains(*id)) TRY(store->Remove(id->Under(folder)));
    }
  }
  return Ok();
}

}  // namespace space::snapshot
