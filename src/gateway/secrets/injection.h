// All that is done to one request for the sake of secrets, in the order of these calls. Use it only
// for a request that goes to its host by name, over verified TLS.
#pragma once

#include "gateway/secrets/keyring.h"
#include "gateway/secrets/request_body.h"

namespace space::gateway {

class Injection {
 public:
  Injection(Keyring* keyring, Head* request, RequestBody* body, std::string host, uint16_t port)
      : keyring_(keyring),
        request_(request),
        body_(body),
        host_(std::move(host)),
        port_(port),
        aws_(keyring->FindSignature(*request, host_, port)) {}

  // The most bytes of the body that are worth holding. Zero if it can be streamed.
  size_t BytesToHold() const;
  // Set if the request is for a secret's token endpoint. It must then not be sent upstream.
  Result<std::optional<TokenRequest>> ForTokenDesk(bool body_is_whole) const;
  // Finds the secrets that the request needs. Obtain them from the keyring before Apply.
  Result<std::vector<SecretUse>> FindUses(bool body_is_whole);
  // Swaps and signs. Nothing may change the request's headers afterwards.
  Result<> Apply(const std::vector<SecretUse>& uses);
  // Call it before the reply is redacted.
  void NoteResponse(const Head& response, const std::vector<SecretUse>& uses, Redactor* redactor);

 private:
  Keyring* keyring_;
  Head* request_;
  RequestBody* body_;
  std::string host_;
  uint16_t port_;
  std::optional<Keyring::Signature> aws_;
  AwsKey aws_key_;
  std::string aws_signature_;
};

}  // namespace space::gateway
