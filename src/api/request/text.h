#pragma once

#include <string_view>

namespace space::api {

// False for an empty text.
inline bool IsMadeOf(std::string_view text, std::string_view allowed) {
  return !text.empty() && text.find_first_not_of(allowed) == std::string_view::npos;
}

}  // namespace space::api
