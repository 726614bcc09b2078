// How a server is watched and stopped.
#pragma once

#include <optional>
#include <string>

#include "base/time.h"

namespace space::api {

struct OperationsOptions {
  std::optional<bool> json_logs;     // Unless it is set, in a cluster.
  std::optional<bool> log_requests;  // Unless it is set, with JSON logs.
  std::string metrics_token_file;
  std::string metrics_token;  // That file's text, once a server has read it.
  Duration audit_retention = 90 * 24h;
  Duration stop_grace = 5s;
};

}  // namespace space::api
