// Servers' certificates, issued when they are first asked for and renewed each day.
#pragma once

#include <map>

#include "tls/stream.h"

namespace space::tls {

class Issuer {
 public:
  // All its certificates share one new key. Rather than keep more than `most_kept`, it forgets
  // them.
  static Result<Issuer> Make(Authority authority, size_t most_kept);

  Result<Identity> IdentityFor(const std::string& host);
  // For a certificate callback. The authority's own is not sent.
  bool Present(SSL* ssl, const std::string& host);

 private:
  Authority authority_;
  Key key_;
  size_t most_kept_ = 0;
  std::map<std::string, Certificate> issued_;
  Timestamp renew_at_;
};

}  // namespace space::tls
