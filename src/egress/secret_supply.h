// Answers gateways that ask for what their settings leave out: the value of a secret that refers to
// a source, a short-lived token, or a key that signs for one day, region and service.
//
// A guest may have taken over its gateway. The caller checks that the sandbox has the secret, and
// everything else in a request is checked here.
#pragma once

#include "egress/secrets.h"

namespace space::egress {

class SecretSupply {
 public:
  SecretSupply(Secrets* secrets, SecretSources* sources, TokenKeeper* tokens)
      : secrets_(secrets), sources_(sources), tokens_(tokens) {}

  Task<gateway::SupplySecret> Fetch(OrgId org, gateway::Want want);
  Task<gateway::TokenReply> Answer(OrgId org, gateway::TokenRequest request);

 private:
  Async<> FetchFromSource(Secret secret, gateway::SupplySecret* supply);
  Async<> FetchSigningKey(OpenedSecret opened, gateway::SupplySecret* supply);
  Async<> FetchMinted(Secret secret, std::string rejected, gateway::SupplySecret* supply);
  Async<gateway::TokenReply> TryToAnswer(OrgId org, gateway::TokenRequest request);

  Secrets* secrets_;
  SecretSources* sources_;
  TokenKeeper* tokens_;
};

}  // namespace space::egress
