#include "snapshot/blob_cache.h"

#include <algorithm>

namespace space::snapshot {
namespace {

// Cached copies are never flushed, so each starts with a checksum. If another build's std::hash
// differs, the copies are merely fetched again.
constexpr size_t kCacheChecksumBytes = sizeof(size_t);

std::string Checksum(std::string_view bytes) {
  const size_t sum = std::hash<std::string_view>()(bytes);
  return {reinterpret_cast<const char*>(&sum), kCacheChecksumBytes};
}

}  // namespace

Result<std::unique_ptr<BlobCache>> BlobCache::Open(const std::string& directory, uint64_t limit) {
  TRY_ASSIGN(std::unique_ptr<BlobStore> files, OpenDirectoryStore(directory));
  std::vector<BlobInfo> found;
  TRY(files->Walk("", [&found](const BlobInfo& blob) {
    found.push_back(blob);
    return Ok();
  }));
  std::ranges::sort(found, {}, &BlobInfo::stored_at);
  auto cache = std::make_unique<BlobCache>(std::move(files), limit);
  for (const BlobInfo& blob : found) cache->Add(blob.name, blob.size, false);
  return cache;
}

std::optional<std::string> BlobCache::Find(const std::string& name, size_t limit) {
  Entry entry;
  {
    const std::lock_guard lock(mutex_);
    const auto found = entries_.find(name);
    if (found == entries_.end()) return std::nullopt;
    entry = found->second;
    by_use_.splice(by_use_.end(), by_use_, entry.place);
  }
  const uint64_t wanted = entry.checked && limit < entry.size
                              ? std::min(entry.size, limit + kCacheChecksumBytes)
                              : entry.size;
  const Result<std::string> copy = files_->Get(name, wanted);
  if (!copy || copy->size() != wanted || wanted < kCacheChecksumBytes ||
      (wanted == entry.size &&
       !copy->starts_with(Checksum(std::string_view(*copy).substr(kCacheChecksumBytes))))) {
    Forget(name);
    return std::nullopt;
  }
  if (const std::lock_guard lock(mutex_); entries_.contains(name)) entries_[name].checked = true;
  return copy->substr(kCacheChecksumBytes, limit);
}

bool BlobCache::Keep(const std::string& name, std::string_view bytes) {
  const uint64_t size = kCacheChecksumBytes + bytes.size();
  const bool kept =
      size <= limit_ && IsBlobName(name) && files_->Put(name, StrCat(Checksum(bytes), bytes));
  const std::lock_guard lock(mutex_);
  if (kept) {
    Add(name, size, true);
  } else if (size <= limit_) {
    // The disk is most likely full, and guests need it more.
    ShrinkTo(bytes_ - std::min(bytes_, 2 * size));
  }
  return kept;
}

void BlobCache::Forget(const std::string& name) {
  const std::lock_guard lock(mutex_);
  if (entries_.contains(name)) std::ignore = files_->Remove(name);
  Unlist(name);
}

bool BlobCache::Has(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  return entries_.contains(name);
}

uint64_t BlobCache::bytes() const {
  const std::lock_guard lock(mutex_);
  return bytes_;
}

uint64_t BlobCache::evictions() const {
  const std::lock_guard lock(mutex_);
  return evictions_;
}

void BlobCache::Add(const std::string& name, uint64_t size, bool checked) {
  Unlist(name);
  entries_[name] = {size, checked, by_use_.insert(by_use_.end(), name)};
  bytes_ += size;
  ShrinkTo(limit_);
}

void BlobCache::Unlist(const std::string& name) {
  if (const auto node = entries_.extract(name)) {
    bytes_ -= node.mapped().size;
    by_use_.erase(node.mapped().place);
  }
}

void BlobCache::ShrinkTo(uint64_t bytes) {
  for (; bytes_ > bytes; ++evictions_) {
    const std::string oldest = by_use_.front();
    std::ignore = files_->Remove(oldest);
    Unlist(oldest);
  }
}

}  // namespace space::snapshot
