#include "gateway/secrets/swaps.h"

#include <algorithm>

#include "base/crypto.h"
#include "base/json.h"
#include "gateway/secrets/redactor.h"
#include "http/form.h"

namespace space::gateway {
namespace {

using policy::Place;
// A view into the text that was searched.
using Found = std::optional<std::string_view>;

bool Contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

bool IsWordCharacter(unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '-'; }

// Without its prefix, which clients may or may not percent-encode.
std::string_view RandomPartOf(std::string_view placeholder) {
  return placeholder.substr(placeholder.rfind(':') + 1);
}

std::string_view QueryOf(const Head& request) {
  const std::string_view target = request.target;
  return target.substr(std::min(request.path().size() + 1, target.size()));
}

// Replaces only the first occurrence, so that a small request cannot become a very large one.
std::optional<std::string> SwappedHeader(const std::string& value, Swap swap) {
  const std::optional<std::string> credentials = http::DecodeBasic(value);
  std::string text = credentials.value_or(value);
  const size_t at = text.find(swap.placeholder);
  if (at == std::string::npos) return Unmask(value, swap.secret);
  // A login's placeholder may end the third part of a JWT, whose claims go with it.
  size_t start = at;
  while (start > 0 && (IsWordCharacter(text[start - 1]) || text[start - 1] == '.')) --start;
  const std::string_view claims = std::string_view(text).substr(start, at - start);
  if (!claims.starts_with("eyJ") || std::ranges::count(claims, '.') != 2) start = at;
  text.replace(start, at - start + swap.placeholder.size(), swap.secret);
  return credentials ? http::EncodeBasic(text) : text;
}

Found FindInForm(std::string_view form, std::string_view name, Swap swap) {
  while (!form.empty()) {
    const std::string_view pair = form.substr(0, form.find('&'));
    form.remove_prefix(std::min(pair.size() + 1, form.size()));
    const size_t equals = pair.find('=');
    if (equals == std::string_view::npos ||
        http::PercentDecode(pair.substr(0, equals), true) != name)
      continue;
    const std::string value = http::PercentDecode(pair.substr(equals + 1), true);
    // Links to further pages often repeat the key, and reach the guest masked.
    const bool masked =
        IsMadeOf(value, "*") && (value.size() == swap.secret.size() ||
                                 value.size() == http::PercentEncode(swap.secret).size());
    if (masked || value == swap.placeholder) return pair.substr(equals + 1);
  }
  return std::nullopt;
}

Found FindInPath(std::string_view path, std::string_view before, std::string_view placeholder) {
  if (!path.starts_with(before)) return std::nullopt;
  path.remove_prefix(before.size());
  for (const std::string& spelling : {std::string(placeholder), http::PercentEncode(placeholder)}) {
    if (path.starts_with(spelling)) return path.substr(0, spelling.size());
  }
  return std::nullopt;
}

// The body is edited as text, because writing it anew could change its numbers. To learn where the
// placeholder is, a random marker takes its place, and the parser must find that in the field.
Found FindInJson(std::string_view body, std::string_view name, std::string_view placeholder) {
  const size_t at = body.find(placeholder);
  if (at == std::string_view::npos) return std::nullopt;
  const std::string marker = ToHex(RandomBytes(16));
  const Result<json::object> parsed =
      ParseJsonObject(StrCat(body.substr(0, at), marker, body.substr(at + placeholder.size())));
  if (!parsed) return std::nullopt;
  const json::object* object = &*parsed;
  for (size_t dot = 0;
       !object->contains(name) && (dot = name.find('.')) != std::string_view::npos;) {
    object = &ObjectAt(*object, name.substr(0, dot));
    name.remove_prefix(dot + 1);
  }
  if (StringAt(*object, name) != marker) return std::nullopt;
  return body.substr(at, placeholder.size());
}

// The dotted name of the member that is `text`. Empty if there is none.
std::string PathTo(std::string_view text, const json::object& object) {
  for (const auto& [name, value] : object) {
    if (value.is_string() && value.get_string() == text) return name;
    const std::string rest = value.is_object() ? PathTo(text, value.get_object()) : "";
    if (!rest.empty()) return StrCat(std::string_view(name), '.', rest);
  }
  return "";
}

bool IsForm(const Head& request) {
  return http::MediaType(request.Get("Content-Type")) == http::kFormType;
}

Found Find(const Spot& spot, Swap swap, const Head& request, std::string_view body) {
  if (spot.place == Place::kQuery) return FindInForm(QueryOf(request), spot.name, swap);
  if (spot.place == Place::kPath) return FindInPath(request.path(), spot.name, swap.placeholder);
  if (!HasFields(request) || !Contains(body, RandomPartOf(swap.placeholder))) return std::nullopt;
  if (!IsForm(request)) return FindInJson(body, spot.name, swap.placeholder);
  // Some servers ignore Content-Type. Read as JSON or XML, the field could be part of any text.
  const bool only_a_form = std::isalnum(static_cast<unsigned char>(body.front())) != 0 ||
                           body.front() == '_' || body.front() == '%';
  return only_a_form ? FindInForm(body, spot.name, {swap.placeholder}) : std::nullopt;
}

}  // namespace

bool HasFields(const Head& request) {
  const auto is_type = [](const auto& each) {
    return EqualsIgnoringCase(each.first, "Content-Type");
  };
  const std::string type = http::MediaType(request.Get("Content-Type"));
  return request.has_body && request.Get("Content-Encoding").empty() &&
         std::ranges::count_if(request.headers, is_type) == 1 &&
         (type == http::kFormType || type == http::kJsonType || type.ends_with("+json"));
}

size_t CountAt(const Spot& spot, Swap swap, const Head& request, std::string_view body) {
  if (spot.place != Place::kHeader) return Find(spot, swap, request, body) ? 1 : 0;
  return std::ranges::count_if(request.headers, [&](const auto& header) {
    return EqualsIgnoringCase(header.first, spot.name) && SwappedHeader(header.second, swap);
  });
}

void SwapAt(const Spot& spot, Swap swap, Head* request, std::string* body) {
  if (spot.place == Place::kHeader) {
    for (auto& [name, value] : request->headers) {
      if (EqualsIgnoringCase(name, spot.name)) value = SwappedHeader(value, swap).value_or(value);
    }
    return;
  }
  const Found found = Find(spot, swap, *request, *body);
  if (!found) return;
  std::string encoded =
      http::PercentEncode(swap.secret, spot.place == Place::kPath ? kPathMarks : "");
  if (spot.place == Place::kField && !IsForm(*request)) {
    const std::string quoted = ToJson(json::value(swap.secret));
    encoded = quoted.substr(1, quoted.size() - 2);
  }
  std::string& text = spot.place == Place::kField ? *body : request->target;
  text.replace(found->data() - text.data(), found->size(), encoded);
}

std::vector<Spot> SpotsWith(std::string_view placeholder, const Head& request) {
  std::vector<Spot> spots;
  for (const auto& [name, value] : request.headers) {
    if (Contains(value, placeholder) ||
        Contains(http::DecodeBasic(value).value_or(""), placeholder))
      spots.push_back({Place::kHeader, ToLower(name)});
  }
  if (!Contains(request.target, RandomPartOf(placeholder))) return spots;
  const std::string path = http::PercentDecode(request.path(), false);
  if (Contains(path, placeholder))
    spots.push_back({Place::kPath, path.substr(0, path.find(placeholder))});
  for (const auto& [name, value] : http::ParseForm(QueryOf(request))) {
    if (Contains(value, placeholder)) spots.push_back({Place::kQuery, name});
  }
  return spots;
}

std::optional<Spot> FieldWith(std::string_view placeholder, std::string_view piece) {
  const size_t at = piece.find(RandomPartOf(placeholder));
  if (at == std::string_view::npos) return std::nullopt;
  if (const Result<json::object> object = ParseJsonObject(piece))
    return Spot{Place::kField, PathTo(placeholder, *object)};
  const size_t start = piece.rfind('&', at) + 1;
  const http::Fields pair = http::ParseForm(piece.substr(start, piece.find('&', at) - start));
  return Spot{Place::kField,
              pair.size() == 1 && pair[0].second == placeholder ? pair[0].first : ""};
}

}  // namespace space::gateway
