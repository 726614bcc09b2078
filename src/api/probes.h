// GET /livez, /readyz and /metrics.
#pragma once

#include "api/metrics.h"
#include "http/server.h"

namespace space::api {

// Whether it asks about the process that it came to.
bool IsProbe(const http::Head& request);

class Probes final : public http::Handler {
 public:
  // In the Trace of each.
  static constexpr std::string_view kRoute = "probe";

  // /metrics needs `token` as a bearer token. If that is empty, it is closed unless OpenMetrics is
  // called. `others` gets all other requests.
  Probes(const Metrics* metrics, std::string token, http::Handler* others)
      : metrics_(metrics), token_(std::move(token)), others_(others) {}

  // For a server that only its own machine can reach.
  void OpenMetrics() { is_open_ = true; }
  // It is ready while all of these pass. Anyone can read a failure's message.
  void Require(std::function<Result<>()> check) { checks_.push_back(std::move(check)); }
  // It is never ready again.
  void Stop() { stopping_ = true; }

  Task<> Handle(http::Exchange* exchange) override;
  Task<> Refuse(http::Exchange* exchange, Error error) override {
    return others_->Refuse(exchange, std::move(error));
  }

 private:
  Result<> CheckReady() const;

  const Metrics* metrics_;
  std::string token_;
  http::Handler* others_;
  std::vector<std::function<Result<>()>> checks_;
  bool is_open_ = false;
  bool stopping_ = false;
};

}  // namespace space::api
