// The parts of an HTTP/1.1 message.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/result.h"

namespace space::http {

using Fields = std::vector<std::pair<std::string, std::string>>;

// The first value of a header, whatever the case of its name.
std::optional<std::string_view> FindHeader(const Fields& headers, std::string_view name);
void EraseHeader(Fields& headers, std::string_view name);

// What comes before the body.
struct Head {
  std::string method;  // Of a request.
  std::string target;
  int status = 0;  // Of a response.
  Fields headers;
  std::optional<uint64_t> content_length;
  bool keep_alive = false;
  bool http_1_1 = true;
};

// These fail if a value holds a line break or anything else that could inject a header.
Result<std::string> FormatRequestHead(std::string_view method, std::string_view target,
                                      const Fields& headers);
Result<std::string> FormatResponseHead(int status, const Fields& headers);
// Empty data gives the chunk that ends a body.
std::string FormatChunk(std::string_view data);

// A request's target, percent-decoded.
struct Target {
  std::vector<std::string> segments;
  Fields query;

  static Result<Target> Parse(std::string_view text);
};
std::string FormatQuery(const Fields& query);

struct ByteRange {
  uint64_t offset = 0;
  uint64_t length = 0;  // 0 if the range lies outside the file.

  bool operator==(const ByteRange&) const = default;
};
// Nullopt unless it is a single, well-formed range: RFC 9110 lets a server ignore the others.
std::optional<ByteRange> ParseRange(std::string_view header, uint64_t size);

}  // namespace space::http
