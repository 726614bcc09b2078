// The three ways to serve. Each returns only if it fails or is told to stop.
#pragma once

#include "cli/config.h"
#include "cli/data_directory.h"
#include "tls/acceptor.h"

namespace space::cli {

inline constexpr uint16_t kDefaultPort = 7878;

// One machine, or with `as_worker` one worker of a cluster.
Result<> ServeHost(Config config, const DataDirectory& data, bool as_worker);
// An API replica. It needs no root and no data directory.
Result<> ServeApi(Config config);

// For clients: with the operator's certificate.
Result<std::shared_ptr<tls::Acceptor>> OpenOperatorsTls(const TlsConfig& config);
// As many as the hard limit allows.
void RaiseDescriptorLimit();
// Otherwise each chunk of a transfer is given back to the kernel, and faulted in again.
void KeepFreedMemory();
// Of a listener's own address.
bool IsLoopback(const HostPort& address);

}  // namespace space::cli
