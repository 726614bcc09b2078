#include "gateway/certificates.h"

#include "tls/sessions.h"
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
    TRY(tls::KeepSessions(upstream_));
  }
  return upstream_;
}

Result<tls::Identity> Certificates::IdentityFor(const std::string& host) {
  constexpr size_t kKept = 256;
  if (!issuer_) {
    TRY_ASSIGN(tls::Authority authority, tls::Authority::FromPem(authority_pem_));
    TRY_ASSIGN(issuer_, tls::Issuer::Make(std::move(authority), kKept));
  }
  return issuer_->IdentityFor(host);
}

}  // namespace space::gateway
