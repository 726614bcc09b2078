#include "http/message.h"

#include <algorithm>
#include <array>
#include <boost/beast/core/string.hpp>
#include <boost/beast/http/status.hpp>
#include <boost/url/parse.hpp>

#include "http/form.h"

namespace space::http {
namespace {

bool BreaksLine(std::string_view text) {
  return std::ranges::any_of(text, [](char c) { return c == '\r' || c == '\n' || c == '\0'; });
}

Result<std::string> FormatHead(std::string head, const Fields& headers) {
  bool broken = BreaksLine(head);
  head.reserve(512);
  for (const auto& [name, value] : headers) {
    broken = broken || BreaksLine(name) || BreaksLine(value);
    head.append("\r\n").append(name).append(": ").append(value);
  }
  if (broken) return MakeError(ErrorKind::kInvalid, "a header contains a line break");
  head += "\r\n\r\n";
  return head;
}

}  // namespace

std::optional<std::string_view> FindHeader(const Fields& headers, std::string_view name) {
  for (const auto& [key, value] : headers) {
    if (boost::beast::iequals(key, name)) return value;
  }
  return std::nullopt;
}

void EraseHeader(Fields& headers, std::string_view name) {
  std::erase_if(headers,
                [&](const auto& field) { return boost::beast::iequals(field.first, name); });
}

Result<std::string> FormatRequestHead(std::string_view method, std::string_view target,
                                      const Fields& headers) {
  return FormatHead(StrCat(method, ' ', target, " HTTP/1.1"), headers);
}

Result<std::string> FormatResponseHead(int status, const Fields& headers) {
  namespace beast_http = boost::beast::http;
  const std::string_view reason = beast_http::obsolete_reason(beast_http::int_to_status(status));
  return FormatHead(StrCat("HTTP/1.1 ", status, ' ', reason), headers);
}

std::string FormatChunk(std::string_view data) {
  std::array<char, 16> size{};
  const char* end = std::to_chars(size.begin(), size.end(), data.size(), 16).ptr;
  std::string chunk;
  chunk.reserve(size.size() + data.size() + 4);
  chunk.append(std::string_view(size.data(), end)).append("\r\n").append(data).append("\r\n");
  return chunk;
}

Result<Target> Target::Parse(std::string_view text) {
  const auto url = boost::urls::parse_origin_form(text);
  if (!url) return MakeError(ErrorKind::kInvalid, "the request's target is not a valid path");
  Target target;
  for (const auto& segment : url->encoded_segments()) target.segments.push_back(segment.decode());
  for (const auto& parameter : url->encoded_params()) {
    if (parameter.key.empty() && !parameter.has_value) continue;
    target.query.emplace_back(PercentDecode(parameter.key, true),
                              PercentDecode(parameter.value, true));
  }
  return target;
}

std::string FormatQuery(const Fields& query) {
  return query.empty() ? "" : '?' + FormatForm(query);
}

std::optional<ByteRange> ParseRange(std::string_view header, uint64_t size) {
  constexpr std::string_view kUnit = "bytes=";
  if (!header.starts_with(kUnit)) return std::nullopt;
  const std::vector<std::string_view> ends = Split(header.substr(kUnit.size()), '-');
  if (ends.size() != 2) return std::nullopt;
  const auto first = ParseInt<uint64_t>(ends[0]);
  const auto last = ParseInt<uint64_t>(ends[1]);
  if (ends[0].empty() && last) {
    const uint64_t length = std::min(*last, size);
    return ByteRange{size - length, length};
  }
  if (!first || (!ends[1].empty() && (!last || *last < *first))) return std::nullopt;
  if (*first >= size) return ByteRange{};
  return ByteRange{*first, std::min(last.value_or(size), size - 1) - *first + 1};
}

}  // namespace space::http
