// How the network log says that a client in the guest does not trust its gateway.
#pragma once

#include <string_view>

namespace space::policy {

// An entry's `error` has these words, then how the client showed it, and then the remedy.
inline constexpr std::string_view kRefusedCertificate = "refused the gateway's certificate";
inline constexpr std::string_view kTrustRemedy =
    "point it at /etc/ssl/certs/ca-certificates.crt, or list the host in the policy's "
    "tls_interception_exemptions";

}  // namespace space::policy
