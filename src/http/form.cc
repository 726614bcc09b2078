#include "http/form.h"

#include <algorithm>
#include <boost/url/encode.hpp>
#include <boost/url/pct_string_view.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>

#include "base/crypto.h"

namespace space::http {
namespace {

constexpr std::string_view kBasicScheme = "Basic ";

}  // namespace

std::string PercentEncode(std::string_view text, std::string_view also) {
  boost::urls::grammar::lut_chars plain = boost::urls::unreserved_chars;
  for (const char c : also) plain = plain + c;
  return boost::urls::encode(text, plain);
}

std::string PercentDecode(std::string_view text, bool plus_is_space) {
  std::string spaced(text);
  if (plus_is_space) std::ranges::replace(spaced, '+', ' ');
  const auto encoded = boost::urls::make_pct_string_view(spaced);
  return encoded ? encoded->decode() : spaced;
}

Fields ParseForm(std::string_view text) {
  Fields fields;
  for (const std::string_view pair : Split(text, '&')) {
    if (pair.empty()) continue;
    const std::string_view name = pair.substr(0, pair.find('='));
    fields.emplace_back(PercentDecode(name, true),
                        PercentDecode(pair.substr(std::min(name.size() + 1, pair.size())), true));
  }
  return fields;
}

std::string FormatForm(const Fields& fields) {
  std::string text;
  for (const auto& [name, value] : fields)
    text += StrCat(text.empty() ? "" : "&", PercentEncode(name), '=', PercentEncode(value));
  return text;
}

std::string MediaType(std::string_view content_type) {
  return ToLower(Trim(content_type.substr(0, content_type.find(';'))));
}

std::optional<std::string> DecodeBasic(std::string_view value) {
  if (!EqualsIgnoringCase(value.substr(0, kBasicScheme.size()), kBasicScheme)) return std::nullopt;
  return FromBase64(Trim(value.substr(kBasicScheme.size())));
}

std::string EncodeBasic(std::string_view credentials) {
  return StrCat(kBasicScheme, ToBase64(credentials));
}

}  // namespace space::http
