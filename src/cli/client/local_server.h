// Finding the server to talk to.
#pragma once

#include <string>

#include "config/data_directory.h"
#include "http/client.h"

namespace space::cli {

struct Endpoint {
  http::Client::Locator locate;
  std::string key;
};

// SPACE_API_URL and SPACE_API_TOKEN, unless a data directory was named. The URL defaults to the
// server of the data directory, which is started if none runs, and the key to that server's own.
// A directory that was never served gets its first server only with `may_initialise`.
Result<Endpoint> FindEndpoint(const std::string& data_directory, bool may_initialise);

// The URL of the directory's server once it answers, or nothing if none runs.
std::optional<std::string> AwaitServer(const config::DataDirectory& data);
Error NoServer(const config::DataDirectory& data);

}  // namespace space::cli
