#pragma once

#include <memory>

namespace space::gateway {

// A number of places, for which nobody waits.
class Quota {
 public:
  // Holds a place until it is destroyed.
  using Place = std::shared_ptr<void>;

  explicit Quota(size_t places) : free_(std::make_shared<size_t>(places)) {}

  // Null if none is free.
  Place Take() {
    if (*free_ == 0) return nullptr;
    --*free_;
    return {free_.get(), [free = free_](void*) { ++*free; }};
  }

 private:
  std::shared_ptr<size_t> free_;
};

}  // namespace space::gateway
