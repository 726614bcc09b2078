// Pieces that several replies are made of.
#pragma once

#include "base/json.h"

namespace space::api::native {

inline json::value TextOrNull(const std::string& text) {
  return text.empty() ? json::value() : json::value(text);
}

}  // namespace space::api::native
