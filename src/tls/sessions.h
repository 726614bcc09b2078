// Lets a client resume TLS 1.3 sessions, which saves parsing and verifying a server's certificates.
// Each connection still gets new keys from a key exchange of its own.
//
// A session is offered only to the name that it was verified for, by the context that verified it,
// and for ten minutes. Resuming does not extend that time.
#pragma once

#include "tls/stream.h"

namespace space::tls {

// Makes a context that verifies its servers keep the sessions of a few of them.
Result<> KeepSessions(const Context& context);
// Call it once the server is named, before the handshake. Otherwise its session is not kept.
void OfferSession(SSL* ssl);
// Call it if the handshake fails, in case the server cannot cope with what it was offered.
void ForgetSession(const SSL* ssl);

}  // namespace space::tls
