#include "base/lookalikes.h"

#include <boost/nowide/utf/utf.hpp>
#include <cstdio>

#include "base/strings.h"

namespace space {
namespace {

struct Lookalike {
  char32_t first;
  char32_t last;
  std::string_view name;
};
constexpr Lookalike kLookalikes[] = {
    {0x00a0, 0x00a0, "a no-break space"},       {0x00ad, 0x00ad, "a soft hyphen"},
    {0x2000, 0x200a, "an unusual space"},       {0x200b, 0x200b, "a zero-width space"},
    {0x200c, 0x200f, "an invisible character"}, {0x2018, 0x201f, "a curly quote"},
    {0x2028, 0x202e, "an invisible character"}, {0x202f, 0x202f, "a no-break space"},
    {0x2060, 0x2069, "an invisible character"}, {0x3000, 0x3000, "an unusual space"},
    {0xfeff, 0xfeff, "a byte order mark"}};

}  // namespace

std::optional<std::string> FindLookalike(std::string_view text) {
  for (const char *at = text.data(), *end = at + text.size(); at != end;) {
    const char32_t point = boost::nowide::utf::utf_traits<char>::decode(at, end);
    for (const auto& [first, last, name] : kLookalikes) {
      if (point < first || point > last) continue;
      char digits[9];
      std::snprintf(digits, sizeof(digits), "%04X", static_cast<unsigned>(point));
      return StrCat(name, " (U+", digits, ')');
    }
  }
  return std::nullopt;
}

}  // namespace space
