// GET /livez, /readyz and /metrics.
#pragma once

#include "api/monitoring/metrics.h"
#include "http/exchange.h"

namespace space::api {

// Whether the request asks about the process that it came to.
bool IsProbe(const http::Head& request);

class Probes {
 public:
  // The route in a probe's Trace.
  static constexpr std::string_view kRoute = "probe";

  // /metrics needs `token` as a bearer token. With none, it is closed until OpenMetrics.
  Probes(const Metrics* metrics, std::string token) : metrics_(metrics), token_(std::move(token)) {}

  // For a server that only its own machine can reach.
  void OpenMetrics() { is_open_ = true; }
  // The server is ready while all of these pass. Anyone can read a failure's message.
  void Require(std::function<Result<>()> check) { checks_.push_back(std::move(check)); }
  // The server is never ready again.
  void Stop() { stopping_ = true; }

  // For a request that IsProbe.
  Task<> Serve(http::Exchange* exchange) const;

 private:
  Result<> CheckReady() const;

  const Metrics* metrics_;
  std::string token_;
  std::vector<std::function<Result<>()>> checks_;
  bool is_open_ = false;
  bool stopping_ = false;
};

}  // namespace space::api
