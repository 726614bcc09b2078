// Servers' certificates, issued when they are first asked for and renewed each day.
#pragma once

#include <map>

#include "tls/stream.h"

namespace space::tls {

class Issuer {
 public:
  // All the issuer's certificates share one new key. It caches up to `most_kept` of them, and then
  // empties the cache.
  static Result<Issuer> Make(Authority authority, size_t most_kept);

  Result<Identity> IdentityFor(const std::string& host);
  // Call it from a certificate callback. It does not send the authority's own certificate.
  bool Present(SSL* ssl, const std::string& host);

 private:
  Authority authority_;
  Key key_;
  size_t most_kept_ = 0;
  std::map<std::string, Certificate> issued_;
  Timestamp renew_at_;
};

}  // namespace space::tls
