#pragma once

#include <boost/json/value.hpp>
#include <string>
#include <string_view>

#include "base/result.h"

namespace space {

namespace json = boost::json;

inline constexpr size_t kMaxJsonDepth = 32;

Result<json::object> ParseJsonObject(std::string_view text);

// Always valid JSON: invalid UTF-8 in strings, which a guest can supply, becomes U+FFFD.
std::string ToJson(json::value value);

// Lenient access, for replies: a missing or mistyped member reads as empty or zero.
const json::object& ObjectAt(const json::object& object, std::string_view key);
const json::array& ArrayAt(const json::object& object, std::string_view key);
std::string StringAt(const json::object& object, std::string_view key);
// The strings of a list, without its other items.
std::vector<std::string> StringsAt(const json::object& object, std::string_view key);
int64_t IntAt(const json::object& object, std::string_view key);
bool BoolAt(const json::object& object, std::string_view key);

}  // namespace space
