#pragma once

#include "base/guard.h"

namespace space::gateway {

// A number of places, for which nobody waits.
class Quota {
 public:
  using Place = Guard<Quota>;

  explicit Quota(size_t places) : free_(std::make_shared<size_t>(places)) {}

  // Empty if none is free.
  Place Take() {
    if (*free_ == 0) return {};
    --*free_;
    return Place([free = free_] { ++*free; });
  }

 private:
  std::shared_ptr<size_t> free_;
};

}  // namespace space::gateway
