#include "snapshot/cached_store.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <set>
#include <thread>

#include "snapshot/blob_cache.h"
#include "snapshot/parallel.h"

namespace space::snapshot {
namespace {

// Put waits while this many uploads are in flight.
constexpr size_t kUploadsAtOnce = 8;
// For this long after an upload, Persist assumes that the origin has the blob.
constexpr Duration kTrusted = 1min;
constexpr size_t kMostTrusted = 65536;

class Cached final : public CachedStore {
 public:
  Cached(BlobStore* origin, std::unique_ptr<BlobCache> cache)
      : origin_(origin), cache_(std::move(cache)) {
    for (size_t i = 0; i < kUploadsAtOnce; ++i)
      uploaders_.emplace_back([this](const std::stop_token& stop) { UploadQueued(stop); });
  }

  Result<> Put(const std::string& name, std::string_view bytes) override {
    const bool kept = cache_->Keep(name, bytes);
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return in_flight_.size() < kUploadsAtOnce; });
    // Upload now if Persist would have no copy to retry from, or if the origin is failing.
    if (!kept || failing_) {
      lock.unlock();
      return Upload(name, bytes);
    }
    if (in_flight_.insert(name).second) queue_.emplace_back(name, bytes);
    changed_.notify_all();
    return Ok();
  }

  Result<> Persist(const std::vector<std::string>& names) override {
    std::vector<std::string> doubtful;
    for (const std::string& name : std::set<std::string>(names.begin(), names.end())) {
      const std::unique_lock lock = AwaitUpload(name);
      const auto uploaded = trusted_.extract(name);
      if (!uploaded || Passed(uploaded.mapped())) doubtful.push_back(name);
    }
    TRY(InParallel(doubtful.size(), kUploadsAtOnce,
                   [&](size_t i) { return MakeSureOf(doubtful[i]); }));
    return origin_->Persist(names);
  }

  Result<std::string> Get(const std::string& name, size_t limit) override {
    if (std::optional<std::string> bytes = cache_->Find(name, limit)) {
      const std::lock_guard lock(mutex_);
      ++counters_.hits;
      return std::move(*bytes);
    }
    AwaitUpload(name);
    TRY_ASSIGN(std::string bytes, origin_->Get(name, limit));
    if (bytes.size() < limit) cache_->Keep(name, bytes);
    const std::lock_guard lock(mutex_);
    ++counters_.fetches;
    counters_.fetched_bytes += bytes.size();
    return bytes;
  }

  Result<> Remove(const std::string& name) override {
    Forget(name);
    return origin_->Remove(name);
  }

  Result<> PutFile(const std::string& name, int file) override {
    Forget(name);
    return origin_->PutFile(name, file);
  }

  Result<std::vector<std::string>> List(const std::string& folder) override {
    return origin_->List(folder);
  }
  Result<BlobInfo> Stat(const std::string& name) override { return origin_->Stat(name); }
  Result<Timestamp> ChangedAt(const std::string& name) override {
    return cache_->Has(name) ? Timestamp() : origin_->ChangedAt(name);
  }
  Result<> Walk(const std::string& folder, const Visitor& visit) override {
    return origin_->Walk(folder, visit);
  }
  Result<> GetFile(const std::string& name, int file) override {
    return origin_->GetFile(name, file);
  }

  CacheCounters Counters() const override {
    const std::lock_guard lock(mutex_);
    CacheCounters counters = counters_;
    counters.evictions = cache_->evictions();
    counters.held_bytes = cache_->bytes();
    return counters;
  }

 private:
  // The origin's timeouts bound the wait.
  std::unique_lock<std::mutex> AwaitUpload(const std::string& name) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return !in_flight_.contains(name); });
    return lock;
  }

  void Forget(const std::string& name) {
    const std::unique_lock lock = AwaitUpload(name);
    trusted_.erase(name);
    cache_->Forget(name);
  }

  void UploadQueued(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (changed_.wait(lock, stop, [this] { return !queue_.empty(); })) {
      const auto [name, bytes] = std::move(queue_.front());
      queue_.pop_front();
      lock.unlock();
      std::ignore = Upload(name, bytes);  // Persist notices a failure, and retries.
      lock.lock();
      in_flight_.erase(name);
      changed_.notify_all();
    }
  }

  Result<> Upload(const std::string& name, std::string_view bytes) {
    Result<> outcome = origin_->Put(name, bytes);
    const std::lock_guard lock(mutex_);
    failing_ = !outcome;
    if (!outcome) return outcome;
    counters_.uploaded_bytes += bytes.size();
    if (trusted_.size() >= kMostTrusted) trusted_.clear();
    trusted_[name] = After(kTrusted);
    return Ok();
  }

  Result<> MakeSureOf(const std::string& name) {
    const Result<BlobInfo> there = origin_->Stat(name);
    if (there) return Ok();
    if (there.error().kind != ErrorKind::kNotFound) return there.error();
    if (const std::optional<std::string> bytes = cache_->Find(name, SIZE_MAX))
      return Upload(name, *bytes);
    return MakeError(ErrorKind::kUnavailable, name, " has not reached the bucket; try again");
  }

  BlobStore* const origin_;
  const std::unique_ptr<BlobCache> cache_;
  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<std::pair<std::string, std::string>> queue_;
  std::set<std::string> in_flight_;  // Queued, or being uploaded.
  std::map<std::string, Deadline> trusted_;
  bool failing_ = false;
  CacheCounters counters_;
  std::vector<std::jthread> uploaders_;
};

}  // namespace

Result<std::unique_ptr<CachedStore>> OpenCachedStore(BlobStore* origin, CacheOptions options) {
  TRY_ASSIGN(std::unique_ptr<BlobCache> cache, BlobCache::Open(options.directory, options.bytes));
  return std::make_unique<Cached>(origin, std::move(cache));
}

}  // namespace space::snapshot
