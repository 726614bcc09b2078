// inotify on a file, a directory or a whole tree, as one user sees it.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>

#include "guest/event_loop.h"
#include "guest/users.h"
#include "wire/messages.h"

namespace space::guest {

class TreeWatch {
 public:
  struct Options {
    User user;
    std::string root;
    bool recursive = false;
    // Directories for which this is true are not entered.
    std::function<bool(const std::string&)> skip;
  };

  // Walks the tree, so it blocks.
  static Result<std::shared_ptr<TreeWatch>> Create(Options options);

  const std::string& root() const { return options_.root; }
  // `lost` is called when events were missed.
  void Start(EventLoop* loop, std::function<void(wire::FileEvent)> event,
             std::function<void()> lost);

 private:
  Result<> Add(const std::string& path);
  Result<> AddPending(Deadline deadline);
  void WalkAWhile();
  void Drain();
  void Handle(int descriptor, uint32_t mask, std::string_view name);

  Options options_;
  Fd inotify_;
  EventLoop* loop_ = nullptr;
  Subscription watch_;
  Subscription walk_;
  std::deque<std::string> pending_;   // Directories that are not watched yet.
  std::map<int, std::string> paths_;  // By watch descriptor.
  bool after_upload_ = false;
  std::function<void(wire::FileEvent)> event_;
  std::function<void()> lost_;
};

}  // namespace space::guest
