// What precedes the body of a request or a response, in either version of HTTP.
#pragma once

#include "base/units.h"
#include "http/message.h"

namespace space::gateway {

inline constexpr size_t kMaxHeadBytes = 60 * kKiB;
inline constexpr size_t kMaxHeaders = 256;

struct Head {
  std::string method;
  std::string target;
  std::string authority;  // From Host or :authority.
  int status = 0;
  // Leaves out Host, Content-Length and Transfer-Encoding, which the message's writer generates.
  http::Fields headers;
  std::optional<uint64_t> length;  // As declared. The reply to HEAD has one, and no body.
  bool has_body = false;
  bool last = false;  // In HTTP/1.1, the connection closes after this response.

  std::string_view path() const { return std::string_view(target).substr(0, target.find('?')); }
  std::string_view Get(std::string_view name) const {
    return http::FindHeader(headers, name).value_or("");
  }
  void Remove(std::string_view name) { http::EraseHeader(headers, name); }
  void Set(std::string name, std::string value) {
    Remove(name);
    headers.emplace_back(std::move(name), std::move(value));
  }
};

}  // namespace space::gateway
