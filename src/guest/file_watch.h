// The latest events of one watch, numbered from 1, for the host to pull.
#pragma once

#include <deque>

#include "guest/tree_watch.h"

namespace space::guest {

class FileWatch {
 public:
  FileWatch(EventLoop* loop, std::shared_ptr<TreeWatch> tree);
  FileWatch(const FileWatch&) = delete;
  FileWatch& operator=(const FileWatch&) = delete;
  ~FileWatch() { readers_.Finish(); }

  void Read(const wire::ReadFileEvents& request, Respond<wire::FileEvents> respond);
  Result<wire::FileEvents> Take();
  // Nobody has read from it for so long that it may be dropped.
  bool IsAbandoned() const { return Passed(abandoned_at_); }

 private:
  wire::FileEvents EventsAfter(uint64_t after) const;

  std::shared_ptr<TreeWatch> tree_;
  std::deque<wire::FileEvent> events_;
  uint64_t first_ = 1;
  uint64_t taken_ = 0;
  Waiters readers_;
  Deadline abandoned_at_;
};

}  // namespace space::guest
