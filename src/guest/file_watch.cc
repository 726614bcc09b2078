#include "guest/file_watch.h"

#include <algorithm>

namespace space::guest {
namespace {

constexpr size_t kKeptEvents = 4096;
constexpr Duration kAbandonedAfter = 15min;

}  // namespace

FileWatch::FileWatch(EventLoop* loop, std::shared_ptr<TreeWatch> tree)
    : tree_(std::move(tree)), readers_(loop), abandoned_at_(After(kAbandonedAfter)) {
  tree_->Start(
      loop,
      [this](wire::FileEvent event) {
        events_.push_back(std::move(event));
        if (events_.size() > kKeptEvents) {
          events_.pop_front();
          ++first_;
        }
        readers_.Wake();
      },
      [this] {
        // Skip a number, so that every reader sees that events were lost.
        first_ += events_.size() + 1;
        events_.clear();
        readers_.Wake();
      });
}

void FileWatch::Read(const wire::ReadFileEvents& request, Respond<wire::FileEvents> respond) {
  abandoned_at_ = After(kAbandonedAfter);
  const uint64_t after = request.after;
  if (after >= first_ + events_.size()) {
    respond(MakeError(ErrorKind::kInvalid, "the watch has no event ", after));
    return;
  }
  readers_.Add(Duration(request.wait_ms), [this, after, respond = std::move(respond)](bool last) {
    if (after + 1 == first_ + events_.size() && !last) return false;
    respond(EventsAfter(after));
    return true;
  });
}

Result<wire::FileEvents> FileWatch::Take() {
  abandoned_at_ = After(kAbandonedAfter);
  if (taken_ + 1 < first_) {
    taken_ = first_ - 1;
    return MakeError(ErrorKind::kExhausted, "events were lost: a watch keeps only its last ",
                     kKeptEvents);
  }
  wire::FileEvents reply = EventsAfter(taken_);
  taken_ += reply.events.size();
  return reply;
}

wire::FileEvents FileWatch::EventsAfter(uint64_t after) const {
  wire::FileEvents reply{.first = std::max(after + 1, first_), .root = tree_->root()};
  size_t bytes = 0;
  for (size_t i = reply.first - first_; i < events_.size() && bytes < wire::kChunkBytes; ++i) {
    reply.events.push_back(events_[i]);
    bytes += events_[i].path.size();
  }
  return reply;
}

}  // namespace space::guest
