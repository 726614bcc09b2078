// What a gateway needs to speak TLS on both sides. Nothing is set up until it is first used.
#pragma once

#include "base/fd.h"
#include "tls/issuer.h"

namespace space::gateway {

class Certificates {
 public:
  Certificates() = default;
  Certificates(std::string authority_pem, Fd roots)
      : authority_pem_(std::move(authority_pem)), roots_(std::move(roots)) {}

  Result<tls::Context> ForGuest();
  Result<tls::Context> ForUpstream();
  Result<tls::Identity> IdentityFor(const std::string& host);

 private:
  std::string authority_pem_;
  Fd roots_;
  tls::Context guest_;
  tls::Context upstream_;
  std::optional<tls::Issuer> issuer_;
};

}  // namespace space::gateway
