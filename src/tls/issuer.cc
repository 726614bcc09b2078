#include "tls/issuer.h"

#include <openssl/ssl.h>

namespace space::tls {

Result<Issuer> Issuer::Make(Authority authority, size_t most_kept) {
  Issuer issuer;
  issuer.authority_ = std::move(authority);
  issuer.most_kept_ = most_kept;
  TRY_ASSIGN(issuer.key_, MakeKey());
  return issuer;
}

Result<Identity> Issuer::IdentityFor(const std::string& host) {
  if ((issued_.size() >= most_kept_ && !issued_.contains(host)) || Now() >= renew_at_) {
    issued_.clear();
    renew_at_ = Now() + 24h;
  }
  Certificate& certificate = issued_[host];
  if (!certificate) {
    TRY_ASSIGN(certificate, authority_.Certify(host, key_));
  }
  return Identity{certificate, key_, authority_.certificate()};
}

bool Issuer::Present(SSL* ssl, const std::string& host) {
  const Result<Identity> identity = IdentityFor(host);
  return identity &&
         SSL_use_cert_and_key(ssl, identity->certificate.get(), key_.get(), nullptr, 1) == 1;
}

}  // namespace space::tls
