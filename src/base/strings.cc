#include "base/strings.h"

#include <algorithm>
#include <boost/nowide/utf/utf.hpp>
#include <cctype>
#include <cstdio>

namespace space {
namespace {

// The joiners U+200C and U+200D are not among these, because some scripts and emoji need them.
bool HidesOrReorders(uint32_t point) {
  return point == 0x061c || point == 0x200b || point == 0x200e || point == 0x200f ||
         (point >= 0x2028 && point <= 0x202e) || (point >= 0x2060 && point <= 0x2069) ||
         point == 0xfeff;
}

}  // namespace

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (;;) {
    const size_t end = text.find(separator);
    pieces.push_back(text.substr(0, end));
    if (end == std::string_view::npos) return pieces;
    text.remove_prefix(end + 1);
  }
}

std::string Join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string out;
  for (const std::string& part : parts) {
    if (&part != parts.data()) out += separator;
    out += part;
  }
  return out;
}

std::string_view Trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::string ToLower(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

std::optional<int64_t> FindCounter(std::string_view lines, std::string_view key) {
  const std::string prefix = StrCat(key, ' ');
  for (const std::string_view line : Split(lines, '\n')) {
    if (line.starts_with(prefix)) {
      return ParseInt<int64_t>(Split(Trim(line.substr(prefix.size())), ' ').front());
    }
  }
  return std::nullopt;
}

std::string ValidUtf8(std::string_view text) {
  if (std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; })) return std::string(text);
  namespace utf = boost::nowide::utf;
  std::string valid;
  // The library's own conversion would swallow the character that ends a broken sequence.
  for (const char *at = text.data(), *end = at + text.size(); at != end;) {
    const char* start = at;
    if (const auto point = utf::utf_traits<char>::decode(at, end);
        point != utf::illegal && point != utf::incomplete) {
      valid.append(start, at);
      continue;
    }
    valid += "\ufffd";
    if (at - start > 1 && (at[-1] & 0xc0) != 0x80) --at;
  }
  return valid;
}

std::string Printable(std::string_view text) {
  if (std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; }))
    return std::string(text);
  const std::string valid = ValidUtf8(text);
  std::string out;
  for (const char *at = valid.data(), *end = at + valid.size(); at != end;) {
    const char* start = at;
    const uint32_t point = boost::nowide::utf::utf_traits<char>::decode_valid(at);
    const bool control = point < 0x20 || (point >= 0x7f && point < 0xa0);
    if (!control && !HidesOrReorders(point)) {
      out.append(start, at);
      continue;
    }
    char escape[12];
    std::snprintf(escape, sizeof(escape), control ? "\\x%02x" : "\\u%04x", point);
    out += point == '\n' ? "\\n" : escape;
  }
  return out;
}

std::string Quote(std::string_view text) {
  constexpr size_t kLongest = 200;
  return StrCat('\'', Printable(text.substr(0, kLongest)), text.size() > kLongest ? "...'" : "'");
}

std::vector<char*> CStrings(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace space
