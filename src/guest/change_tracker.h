// Remembers which files changed, with the kind and time of each one's last change.
#pragma once

#include <map>
#include <memory>

#include "guest/tree_watch.h"

namespace space::guest {

// A glob with a slash is matched against the path below the root. One without is matched against
// each name in that path.
bool MatchesAny(const std::vector<std::string>& globs, std::string_view relative_path);

class ChangeTracker {
 public:
  // Walks the trees, so it blocks.
  static Result<std::shared_ptr<ChangeTracker>> Create(wire::TrackChanges request);

  void Start(EventLoop* loop);
  wire::Tracking tracking() const { return {true, since_micros_}; }
  // Oldest first.
  wire::Changes List(const wire::ListChanges& request) const;

 private:
  void Record(const std::string& root, const wire::FileEvent& event);

  wire::TrackChanges settings_;
  std::vector<std::shared_ptr<TreeWatch>> trees_;  // One for each root.
  int64_t since_micros_ = 0;
  int64_t retained_since_micros_ = 0;
  uint64_t sequence_ = 0;
  uint64_t last_lost_ = 0;  // A cursor before this has missed changes.
  std::map<uint64_t, wire::ChangedFile> by_sequence_;
  std::map<std::string, uint64_t> sequence_by_path_;
};

}  // namespace space::guest
