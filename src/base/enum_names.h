// Names for an enum's values, listed in their order.
#pragma once

#include <array>
#include <optional>
#include <string_view>

namespace space {

template <typename Enum, size_t kCount>
struct EnumNames {
  std::array<std::string_view, kCount> names;

  // A value from a guest may be out of range.
  constexpr std::string_view operator()(Enum value) const {
    const auto index = static_cast<size_t>(value);
    return index < kCount ? names[index] : "unknown";
  }

  constexpr std::optional<Enum> Parse(std::string_view name) const {
    for (size_t i = 0; i < kCount; ++i) {
      if (names[i] == name) return static_cast<Enum>(i);
    }
    return std::nullopt;
  }
};

}  // namespace space
