#pragma once

#include <string_view>

namespace space {

// Some editors put one before UTF-8, and do not show it.
inline std::string_view WithoutByteOrderMark(std::string_view text) {
  return text.starts_with("\xef\xbb\xbf") ? text.substr(3) : text;
}

// As PowerShell's > saves text.
inline bool IsUtf16(std::string_view text) {
  return text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff");
}

}  // namespace space
