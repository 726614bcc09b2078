#pragma once

#include <strings.h>

#include <charconv>
#include <concepts>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace space {

namespace internal {
inline void Append(std::string& out, std::string_view part) { out += part; }
inline void Append(std::string& out, char part) { out += part; }
void Append(std::string& out, std::integral auto part) { out += std::to_string(part); }
}  // namespace internal

template <typename... Parts>
std::string StrCat(const Parts&... parts) {
  std::string out;
  (internal::Append(out, parts), ...);
  return out;
}

// The pieces between separators, empty ones included. They point into `text`.
std::vector<std::string_view> Split(std::string_view text, char separator);
std::string Join(const std::vector<std::string>& parts, std::string_view separator);
std::string_view Trim(std::string_view text);
std::string ToLower(std::string_view text);
// Ignores the case of ASCII letters only.
inline bool EqualsIgnoringCase(std::string_view a, std::string_view b) {
  return a.size() == b.size() && strncasecmp(a.data(), b.data(), a.size()) == 0;
}

// False for an empty text.
inline bool IsMadeOf(std::string_view text, std::string_view allowed) {
  return !text.empty() && text.find_first_not_of(allowed) == std::string_view::npos;
}

// Accepts only a whole number that fits, with nothing around it.
template <std::integral T>
std::optional<T> ParseInt(std::string_view text, int base = 10) {
  T value{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value, base);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

// The number after `key` on a line of "key value" lines, as in /proc and cgroup files.
std::optional<int64_t> FindCounter(std::string_view lines, std::string_view key);

// Some editors start a UTF-8 file with this mark, and do not show it.
inline std::string_view WithoutByteOrderMark(std::string_view text) {
  return text.starts_with("\xef\xbb\xbf") ? text.substr(3) : text;
}

// By its byte order mark. PowerShell's > saves text in UTF-16.
inline bool IsUtf16(std::string_view text) {
  return text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff");
}
// Replaces invalid UTF-8 with U+FFFD.
std::string ValidUtf8(std::string_view text);

// Escapes control characters, so that untrusted text is harmless in a terminal or a log.
std::string Printable(std::string_view text);

// Untrusted text for an error message: printable, shortened and in quotes.
std::string Quote(std::string_view text);

// A null-terminated array for exec. It points into `strings`.
std::vector<char*> CStrings(const std::vector<std::string>& strings);

}  // namespace space
