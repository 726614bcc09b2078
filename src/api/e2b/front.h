// Stands in front of the native API, and serves every request that is E2B's: those for the control
// plane, for a sandbox's envd, and for its guest's ports.
#pragma once

#include "api/body_budget.h"
#include "api/e2b/control.h"
#include "api/e2b/signed_url.h"
#include "http/server.h"

namespace space::api::e2b {

class Front final : public http::Handler {
 public:
  // `others` gets the requests that are not E2B's.
  Front(const Executor& executor, Services services, Site site, http::Handler* others)
      : services_(services),
        site_(std::move(site)),
        control_(executor, &services_, &site_),
        others_(others) {}

  Task<> Handle(http::Exchange* exchange) override;
  Task<> Refuse(http::Exchange* exchange, Error error) override {
    return others_->Refuse(exchange, std::move(error));
  }

 private:
  Async<> ServeEnvd(http::Exchange* exchange, std::string id);
  Async<> ServePort(http::Exchange* exchange, std::string id, uint16_t port);
  // Of the sandbox that a request has proved its right to.
  Async<std::string> CheckSignedUrl(const http::Exchange* exchange, std::string id);
  Async<std::string> FindSigner(const SignedUrl* url);
  // Fails unless it runs, or would wake.
  Result<Sandbox> FindUsable(const std::string& id) const;

  Services services_;
  Site site_;
  Control control_;
  http::Handler* others_;
  Semaphore searching_{1};
  BodyBudget bodies_;
};

}  // namespace space::api::e2b
