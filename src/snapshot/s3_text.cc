#include "snapshot/s3_text.h"

#include <boost/url/encode.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>

namespace space::snapshot {
namespace {

std::vector<std::string_view> Elements(std::string_view xml, std::string_view name) {
  const std::string open = StrCat('<', name, '>');
  const std::string close = StrCat("</", name, '>');
  std::vector<std::string_view> found;
  for (size_t start = 0; (start = xml.find(open)) != std::string_view::npos;) {
    xml.remove_prefix(start + open.size());
    const size_t end = xml.find(close);
    if (end == std::string_view::npos) break;
    found.push_back(xml.substr(0, end));
    xml.remove_prefix(end);
  }
  return found;
}

// Only ASCII is of any use here.
std::optional<char> CharacterOf(std::string_view entity) {
  if (entity.starts_with("#x")) return ParseInt<int8_t>(entity.substr(2), 16);
  if (entity.starts_with('#')) return ParseInt<int8_t>(entity.substr(1));
  constexpr std::pair<std::string_view, char> kNamed[] = {
      {"amp", '&'}, {"lt", '<'}, {"gt", '>'}, {"quot", '"'}, {"apos", '\''}};
  for (const auto& [name, character] : kNamed) {
    if (entity == name) return character;
  }
  return std::nullopt;
}

}  // namespace

std::string QueryText(const Query& query) {
  std::vector<std::string> pairs;
  for (const auto& [name, value] : query)
    pairs.push_back(StrCat(name, '=', boost::urls::encode(value, boost::urls::unreserved_chars)));
  return Join(pairs, "&");
}

UrlParts SplitUrl(std::string_view url) {
  const std::string_view usual_port = url.starts_with("https://") ? ":443" : ":80";
  const auto take_until = [&url](std::string_view ends) {
    const std::string_view part = url.substr(0, url.find_first_of(ends));
    url.remove_prefix(part.size());
    return part;
  };
  take_until("/");
  if (url.starts_with("//")) url.remove_prefix(2);
  UrlParts parts{take_until("/?"), take_until("?"), url.substr(url.empty() ? 0 : 1)};
  if (parts.authority.ends_with(usual_port)) parts.authority.remove_suffix(usual_port.size());
  return parts;
}

std::string XmlText(std::string_view xml, std::string_view name) {
  constexpr size_t kLongestEntity = 8;
  const std::vector<std::string_view> found = Elements(xml, name);
  std::string text;
  for (std::string_view rest = found.empty() ? "" : found.front(); !rest.empty();) {
    const size_t end =
        rest[0] == '&' ? rest.substr(0, kLongestEntity).find(';') : std::string_view::npos;
    const std::optional<char> character =
        end == std::string_view::npos ? std::nullopt : CharacterOf(rest.substr(1, end - 1));
    text += character.value_or(rest[0]);
    rest.remove_prefix(character ? end + 1 : 1);
  }
  return text;
}

Result<Listing> ParseListing(std::string_view xml) {
  const Error malformed = MakeError(ErrorKind::kInternal, "its listing is malformed");
  if (xml.find("</ListBucket") == std::string_view::npos) return malformed;
  Listing listing;
  for (const std::string_view entry : Elements(xml, "Contents")) {
    const std::optional<uint64_t> size = ParseInt<uint64_t>(XmlText(entry, "Size"));
    const Result<Timestamp> time = ParseTimestamp(XmlText(entry, "LastModified"));
    if (!size || !time) return malformed;
    listing.blobs.push_back(
        {XmlText(entry, "Key"), *size, std::chrono::floor<std::chrono::seconds>(*time)});
  }
  for (const std::string_view entry : Elements(xml, "CommonPrefixes"))
    listing.folders.push_back(XmlText(entry, "Prefix"));
  if (XmlText(xml, "IsTruncated") == "true") {
    listing.next = XmlText(xml, "NextContinuationToken");
    if (listing.next.empty()) return malformed;
  }
  return listing;
}

}  // namespace space::snapshot
