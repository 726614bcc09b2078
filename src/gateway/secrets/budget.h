// The memory that one gateway may spend on holding and decoding bodies.
#pragma once

#include "gateway/common/refusal.h"
#include "io/task.h"

namespace space::gateway {

class Budget {
 public:
  explicit Budget(size_t bytes) : free_(bytes) {}

  class Claim {
   public:
    explicit Claim(Budget* budget) : budget_(budget) {}
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim() {
      if (bytes_ == 0) return;
      budget_->free_ += bytes_;
      budget_->freed_.NotifyAll();
    }

    // Waits for other claims to end, but not for ever: two that both grow could block each other.
    Async<> GrowTo(size_t bytes) {
      if (bytes <= bytes_) co_return Ok();
      for (const Deadline deadline = After(30s); budget_->free_ < bytes - bytes_;) {
        if (!co_await budget_->freed_.Wait(deadline))
          co_return DeniedBy("limit").As(ErrorKind::kUnavailable);
      }
      budget_->free_ -= bytes - std::exchange(bytes_, bytes);
      co_return Ok();
    }

   private:
    Budget* budget_;
    size_t bytes_ = 0;
  };

 private:
  size_t free_;
  Condition freed_;
};

}  // namespace space::gateway
