#pragma once

#include <compare>
#include <cstdint>

namespace space {

// The size of a VM.
struct Shape {
  uint32_t vcpu = 1;
  uint32_t memory_mib = 512;
  uint32_t disk_mib = 4096;

  auto operator<=>(const Shape&) const = default;
};

inline constexpr Shape kSmallestShape = {1, 256, 128};
inline constexpr Shape kLargestShape = {32, 65536, 131072};

}  // namespace space
