#pragma once

#include <concepts>
#include <memory>

namespace space {

// Holds something, such as a lock or a share of capacity, until its last copy is destroyed or
// reset. `Tag` says what is held, so that one kind of guard cannot be passed for another.
template <typename Tag>
class [[nodiscard]] Guard {
 public:
  Guard() = default;  // Holds nothing.
  // Whatever `release` captures also lives that long.
  explicit Guard(std::invocable auto release)
      : hold_(nullptr, [release = std::move(release)](void*) { release(); }) {}

  explicit operator bool() const { return hold_.use_count() > 0; }
  void reset() { hold_.reset(); }

 private:
  std::shared_ptr<void> hold_;
};

}  // namespace space
