// Finding the server to talk to.
#pragma once

#include <string>

#include "io/socket.h"

namespace space::cli {

struct Endpoint {
  HostPort address;
  std::string key;
};

// SPACE_API_URL and SPACE_API_TOKEN, unless a data directory was named. Otherwise the server of the
// data directory, which is started if none runs. A directory that was never served gets its first
// server only with `may_initialise`.
Result<Endpoint> FindEndpoint(const std::string& data_directory, bool may_initialise);

}  // namespace space::cli
