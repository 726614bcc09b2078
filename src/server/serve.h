// The three ways to serve. Each returns only if it fails or is told to stop.
#pragma once

#include "config/config.h"
#include "config/data_directory.h"
#include "tls/acceptor.h"

namespace space::server {

inline constexpr uint16_t kDefaultPort = 7878;

// One machine, or with `as_worker` one worker of a cluster.
Result<> ServeHost(config::Config config, const config::DataDirectory& data, bool as_worker);
// An API replica. It needs no root and no data directory.
Result<> ServeApi(config::Config config);

// A TLS acceptor for clients, with the operator's certificate.
Result<std::shared_ptr<tls::Acceptor>> OpenOperatorsTls(const config::TlsConfig& config);
// Raises the descriptor limit to the hard limit, and tunes the allocator for transfers.
void TuneProcess();
bool IsLoopback(const HostPort& address);

}  // namespace space::server
