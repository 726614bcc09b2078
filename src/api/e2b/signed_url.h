// A URL that lets its holder read or write one file, as one user. Clients make these by themselves
// from a sandbox's access token, and they do not name the sandbox.
#pragma once

#include "base/time.h"
#include "http/message.h"

namespace space::api::e2b {

struct SignedUrl {
  std::string path;
  std::string operation;  // "read" or "write".
  std::string user;
  std::string expiry;  // In Unix seconds, or empty.
  std::string signature;

  // Fails with kUnauthorized unless the request is one.
  static Result<SignedUrl> Of(const http::Head& request);

  bool IsSignedWith(std::string_view access_token) const;
  bool HasExpired(Timestamp now) const;
};

}  // namespace space::api::e2b
