#include "gateway/certificates.h"

#include "tls/trust.h"

namespace space::gateway {

Result<tls::Context> Certificates::ForGuest() {
  if (!guest_) {
    TRY_ASSIGN(guest_, tls::MakeServerContext());
  }
  return guest_;
}

Result<tls::Context> Certificates::ForUpstream() {
  if (!upstream_) {
    TRY_ASSIGN(upstream_, tls::MakeClientContext(roots_));
  }
  return upstream_;
}

Result<tls::Identity> Certificates::IdentityFor(const std::string& host) {
  constexpr size_t kKept = 256;
  if (!authority_) {
    TRY_ASSIGN(key_, tls::MakeKey());
    TRY_ASSIGN(authority_, tls::Authority::FromPem(authority_pem_));
  }
  if (issued_.size() > kKept || Now() >= renew_at_) {
    issued_.clear();
    renew_at_ = Now() + 24h;
  }
  tls::Certificate& certificate = issued_[host];
  if (!certificate) {
    TRY_ASSIGN(certificate, authority_->Certify(host, key_));
  }
  return tls::Identity{certificate, key_, authority_->certificate()};
}

}  // namespace space::gateway
