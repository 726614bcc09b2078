#pragma once

#include <algorithm>

#include "base/json.h"
#include "support/results.h"

namespace space {

// From JSON that is written with single quotes.
inline json::object Object(std::string text) {
  std::ranges::replace(text, '\'', '"');
  return Must(ParseJsonObject(text));
}

}  // namespace space
