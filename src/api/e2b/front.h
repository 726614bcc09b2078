// Serves the requests that E2B's clients send to a sandbox itself: for envd, or a guest's port.
#pragma once

#include "api/dialect/call.h"
#include "api/e2b/signed_url.h"

namespace space::api::e2b {

inline const api::Route kPortRoute{"port", kToken, kSandbox, kStreamed, kRunsAgain};

class Front final : public api::Front {
 public:
  explicit Front(const Services& services) : services_(services) {}

  Async<> Serve(api::Call* call) override;
  Task<> Fail(api::Call* call, Error error) override;

 private:
  Async<> ServeEnvd(http::Exchange* exchange, const Match* match);
  Async<> ServePort(http::Exchange* exchange, std::string id, uint16_t port);
  // False if the header has no token of this kind for the sandbox. One that has ended is an error.
  Async<bool> AdmitToken(http::Exchange* exchange, std::string_view header, TokenKind kind,
                         std::string id);
  // Gives the id of the sandbox that the URL is for.
  Async<std::string> AdmitSignedUrl(http::Exchange* exchange, std::string id);
  // Fails unless the sandbox runs, or would wake.
  Result<Sandbox> FindUsable(const std::string& id) const;

  Services services_;
  UrlSigners url_signers_{services_.token_holders, services_.signer};
};

}  // namespace space::api::e2b
