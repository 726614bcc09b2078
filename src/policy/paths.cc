#include "policy/paths.h"

#include <algorithm>
#include <optional>
#include <string>

#include "base/strings.h"

namespace space::policy {
namespace {

std::string DecodeOnce(std::string_view path) {
  std::string decoded;
  for (size_t i = 0; i < path.size(); ++i) {
    const auto byte = path[i] == '%' && i + 2 < path.size()
                          ? ParseInt<uint8_t>(path.substr(i + 1, 2), 16)
                          : std::nullopt;
    decoded += byte ? static_cast<char>(*byte) : path[i];
    if (byte) i += 2;
  }
  return decoded;
}

// The path as the laxest server would read it: decoded, in lower case, with no empty segment and no
// ";parameters". Nullopt if the path could lead anywhere.
std::optional<std::string> Loosest(std::string_view path) {
  const std::string once = DecodeOnce(path);
  const std::string decoded = ToLower(DecodeOnce(once));
  // Overlong UTF-8, which starts with C0 or C1, and IIS's %u can both spell a dot.
  const auto odd = [](unsigned char c) { return c < ' ' || c == '\\' || c == 0xc0 || c == 0xc1; };
  if (!path.starts_with('/') || std::ranges::any_of(decoded, odd) ||
      decoded.find("%u") != std::string::npos || DecodeOnce(decoded) != decoded) {
    return std::nullopt;
  }
  // Some servers drop parameters before they decode, and some after.
  for (const std::string_view segment : Split(path, '/')) {
    const std::string_view parameters = segment.substr(std::min(segment.find(';'), segment.size()));
    if (DecodeOnce(DecodeOnce(parameters)).find('/') != std::string::npos) return std::nullopt;
  }
  std::string loosest;
  for (std::string_view segment : Split(decoded, '/')) {
    segment = Trim(segment.substr(0, segment.find_first_of(";?#")));
    if (segment == "." || segment == "..") return std::nullopt;
    if (!segment.empty()) loosest += StrCat('/', segment);
  }
  return loosest;
}

bool StartsWithSegments(std::string_view path, std::string_view prefix) {
  return path.starts_with(prefix) &&
         (path.size() == prefix.size() || prefix.ends_with('/') || path[prefix.size()] == '/');
}

}  // namespace

bool IsSurelyUnder(std::string_view path, std::string_view prefix) {
  return prefix.empty() || (StartsWithSegments(path, prefix) && Loosest(path));
}

bool IsPerhapsUnder(std::string_view path, std::string_view prefix) {
  if (prefix.empty()) return true;
  const std::optional<std::string> loosest = Loosest(path);
  return !loosest || StartsWithSegments(*loosest, Loosest(prefix).value_or(""));
}

bool IsPathPrefix(std::string_view text) {
  const auto plain = [](char c) { return c > ' ' && c <= '~' && c != '?' && c != '#' && c != '*'; };
  return std::ranges::all_of(text, plain) && Loosest(text);
}

}  // namespace space::policy
