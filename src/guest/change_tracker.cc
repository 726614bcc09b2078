#include "guest/change_tracker.h"

#include <fnmatch.h>

#include <algorithm>

namespace space::guest {
namespace {

std::string_view Below(std::string_view root, std::string_view path) {
  path.remove_prefix(root.size());
  return path.starts_with('/') ? path.substr(1) : path;
}

}  // namespace

bool MatchesAny(const std::vector<std::string>& globs, std::string_view relative_path) {
  return std::ranges::any_of(globs, [&](std::string_view glob) {
    // "**/" may also stand for no directory at all.
    const size_t any = glob.find("**/");
    if (any != std::string_view::npos &&
        MatchesAny({StrCat(glob.substr(0, any), glob.substr(any + 3))}, relative_path)) {
      return true;
    }
    const auto matches = [&](std::string_view text) {
      return fnmatch(std::string(glob).c_str(), std::string(text).c_str(), 0) == 0;
    };
    if (glob.find('/') != std::string_view::npos) return matches(relative_path);
    return std::ranges::any_of(Split(relative_path, '/'), matches);
  });
}

Result<std::shared_ptr<ChangeTracker>> ChangeTracker::Create(wire::TrackChanges request) {
  TRY_ASSIGN(const User user, FindUser(request.user));
  auto tracker = std::make_shared<ChangeTracker>();
  if (request.roots.empty()) request.roots = {user.home};
  for (std::string& root : request.roots) {
    root = ResolvePath(user, root);
    const auto excluded = [root, globs = request.exclude_globs](const std::string& path) {
      return MatchesAny(globs, Below(root, path));
    };
    TRY_ASSIGN(tracker->trees_.emplace_back(), TreeWatch::Create({user, root, true, excluded}));
  }
  tracker->settings_ = std::move(request);
  tracker->since_micros_ = tracker->retained_since_micros_ = ToMicros(Now());
  return tracker;
}

void ChangeTracker::Start(EventLoop* loop) {
  for (size_t i = 0; i < trees_.size(); ++i) {
    trees_[i]->Start(
        loop, [this, i](const wire::FileEvent& event) { Record(settings_.roots[i], event); },
        [this] {
          retained_since_micros_ = ToMicros(Now());
          last_lost_ = ++sequence_;
        });
  }
}

void ChangeTracker::Record(const std::string& root, const wire::FileEvent& event) {
  const std::string_view relative = Below(root, event.path);
  if (MatchesAny(settings_.exclude_globs, relative)) return;
  if (!settings_.include_globs.empty() && !MatchesAny(settings_.include_globs, relative)) return;

  wire::ChangedFile file{event.path, root, ToMicros(Now()),
                         static_cast<uint8_t>(1U << static_cast<unsigned>(event.kind))};
  uint64_t& sequence = sequence_by_path_[event.path];
  if (const auto earlier = by_sequence_.extract(sequence)) file.kinds |= earlier.mapped().kinds;
  sequence = ++sequence_;
  by_sequence_.emplace(sequence, std::move(file));
  if (by_sequence_.size() > wire::kMaxListEntries) {
    const auto oldest = by_sequence_.extract(by_sequence_.begin());
    retained_since_micros_ = std::max(retained_since_micros_, oldest.mapped().time_micros);
    last_lost_ = std::max(last_lost_, oldest.key());
    sequence_by_path_.erase(oldest.mapped().path);
  }
}

wire::Changes ChangeTracker::List(const wire::ListChanges& request) const {
  wire::Changes changes{
      .tracking = tracking(),
      .cursor = request.cursor,
      .retained_since_micros = retained_since_micros_,
      .overflowed = request.cursor < last_lost_ && request.since_micros < retained_since_micros_};
  size_t bytes = 0;
  for (auto at = by_sequence_.upper_bound(request.cursor); at != by_sequence_.end() && bytes < kMiB;
       ++at) {
    changes.cursor = at->first;
    if (at->second.time_micros < request.since_micros) continue;
    changes.files.push_back(at->second);
    bytes += at->second.path.size() + at->second.root.size();
  }
  if (bytes < kMiB) changes.cursor = sequence_;
  return changes;
}

}  // namespace space::guest
