#include "api/preview/credentials.h"

#include <algorithm>

namespace space::api::preview {
namespace {

struct Pair {
  std::string_view name;
  std::string_view value;
};

Pair SplitPair(std::string_view text) {
  const size_t equals = text.find('=');
  if (equals == std::string_view::npos) return {Trim(text), ""};
  return {Trim(text.substr(0, equals)), Trim(text.substr(equals + 1))};
}

// Removes the pairs called `name` from a list of them, and returns their values.
std::vector<std::string> TakePairs(std::string& list, char separator, std::string_view name) {
  std::vector<std::string> kept;
  std::vector<std::string> taken;
  for (const std::string_view item : Split(list, separator)) {
    if (const Pair pair = SplitPair(item); ToLower(pair.name) == name) {
      taken.emplace_back(pair.value);
    } else {
      kept.emplace_back(item);
    }
  }
  list = Trim(Join(kept, std::string(1, separator)));
  return taken;
}

std::string TakeFromQuery(std::string& target) {
  const size_t mark = target.find('?');
  if (mark == std::string::npos) return "";
  std::string query = target.substr(mark + 1);
  const std::vector<std::string> tokens = TakePairs(query, '&', kTokenParameter);
  if (tokens.empty()) return "";
  target = StrCat(target.substr(0, mark), query.empty() ? "" : "?", query);
  return tokens.back();
}

// By their shape, so that another port's token and a revoked key stay out as well.
bool HoldsKeyOrToken(std::string_view text) {
  constexpr size_t kFewestDigits = 48;
  for (const std::string_view prefix : {"spk_", "pvt_", "e2b_", "sat_", "stt_"}) {
    for (size_t at = text.find(prefix); at != std::string_view::npos; at = text.find(prefix, at)) {
      at += prefix.size();
      const size_t end = std::min(text.find_first_not_of("0123456789abcdef", at), text.size());
      if (end - at >= kFewestDigits) return true;
    }
  }
  return false;
}

// Browsers send a cookie that has no name as its bare value, so "=a=b" passes for "a=b".
bool SetsOurCookie(std::string_view cookie) {
  cookie.remove_prefix(std::min(cookie.find_first_not_of("= \t"), cookie.size()));
  return ToLower(SplitPair(cookie.substr(0, cookie.find(';'))).name) == kCookie;
}

}  // namespace

Credentials TakeCredentials(http::Head& request) {
  Credentials offered{
      .header = std::string(http::FindHeader(request.headers, kTokenHeader).value_or("")),
      .url = TakeFromQuery(request.target)};
  http::EraseHeader(request.headers, kTokenHeader);
  http::Fields kept;
  for (auto& [name, value] : request.headers) {
    if (ToLower(name) == "cookie") {
      std::ranges::move(TakePairs(value, ';', kCookie), std::back_inserter(offered.cookies));
      if (value.empty()) continue;
    }
    if (!HoldsKeyOrToken(value)) kept.emplace_back(std::move(name), std::move(value));
  }
  request.headers = std::move(kept);
  return offered;
}

Result<> CheckForwardable(const http::Head& request, std::string_view what) {
  const auto is_host = [](const auto& field) { return EqualsIgnoringCase(field.first, "Host"); };
  if (std::ranges::count_if(request.headers, is_host) == 1 && request.target.starts_with('/') &&
      request.method != "CONNECT")
    return Ok();
  return MakeError(ErrorKind::kInvalid, what, " takes requests for a path, with one Host header");
}

bool IsFromAnotherOrigin(const http::Fields& headers) {
  // "none" is the user's own doing: the address bar, a bookmark, a link in a terminal.
  if (const auto site = http::FindHeader(headers, "Sec-Fetch-Site")) {
    return site != "same-origin" && site != "none";
  }
  // Browsers leave that out of WebSocket handshakes, and of plain HTTP beyond localhost.
  auto source = http::FindHeader(headers, "Origin");
  if (!source) source = http::FindHeader(headers, "Referer");
  if (!source) return false;
  const std::vector<std::string_view> parts = Split(*source, '/');  // "http:", "", "host:port", ...
  return parts.size() < 3 ||
         ToLower(parts[2]) != ToLower(http::FindHeader(headers, "Host").value_or(""));
}

void ConfineResponse(http::Fields& headers) {
  http::EraseHeader(headers, "Clear-Site-Data");  // It clears the cookies of the whole domain.
  http::EraseHeader(headers, "Alt-Svc");          // It would send the cookie to another server.
  std::erase_if(headers, [](const auto& field) {
    return ToLower(field.first) == "set-cookie" && SetsOurCookie(field.second);
  });
  for (auto& [name, value] : headers) {
    const size_t first_end = value.find(';');
    if (ToLower(name) != "set-cookie" || first_end == std::string::npos) continue;
    std::string attributes = value.substr(first_end);
    TakePairs(attributes, ';', "domain");
    value = value.substr(0, first_end) + attributes;
  }
}

}  // namespace space::api::preview
