// A map that keeps a limited number of entries, and forgets the one that was used longest ago.
#pragma once

#include <list>
#include <string>
#include <string_view>
#include <unordered_map>

namespace space::cluster {

template <typename Value>
class Recent {
 public:
  explicit Recent(size_t capacity) : capacity_(capacity) {}
  Recent(const Recent&) = delete;
  Recent& operator=(const Recent&) = delete;

  // Null if there is none. Valid until the next change.
  const Value* Find(std::string_view key) {
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return &found->second->second;
  }

  void Put(std::string key, Value value) {
    Erase(key);
    entries_.emplace_front(std::move(key), std::move(value));
    index_.emplace(entries_.front().first, entries_.begin());
    if (index_.size() > capacity_) Erase(entries_.back().first);
  }

  void Erase(std::string_view key) {
    const auto found = index_.find(key);
    if (found == index_.end()) return;
    const auto entry = found->second;
    index_.erase(found);
    entries_.erase(entry);
  }

  size_t size() const { return index_.size(); }

 private:
  using Entries = std::list<std::pair<std::string, Value>>;

  size_t capacity_;
  Entries entries_;  // The latest first.
  std::unordered_map<std::string_view, typename Entries::iterator> index_;
};

}  // namespace space::cluster
