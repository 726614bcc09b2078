// What is said to token endpoints, and what their replies mean. This is pure.
//
// No error here holds anything secret, so a guest may be told it.
#pragma once

#include "egress/credential.h"
#include "egress/http_client.h"
#include "gateway/common/protocol.h"

namespace space::egress {

// What a credential has been exchanged for.
struct Tokens {
  std::string access_token;  // For a role, its secret access key.
  std::string key_id;        // These two are for a role.
  std::string session_token;
  Timestamp issued_at;
  std::optional<Timestamp> expires_at;
  std::string refresh_token;  // The latest, as an endpoint may replace it at each use.
  // Of a login: how its tool identified itself, and the last reply with placeholders for tokens.
  json::object client;
  json::object reply;

  json::object ToStored() const;
  static Tokens FromStored(const json::object& stored);
};

struct TokenCall {
  policy::ServiceUrl url;
  http::Fields headers;
  std::string body;
};

// The call that gets new tokens, given those that there are.
Result<TokenCall> RenewalCall(const Credential& credential, const Tokens& current, Timestamp now);
// Updates `tokens` from its reply. A new refresh token is kept even if this then fails.
Result<> ReadRenewal(const Credential& credential, const HttpReply& reply,
                     std::string_view login_placeholder, Timestamp now, Tokens* tokens);

// The members of a JSON object, or the fields of a form.
Result<json::object> ParseFields(std::string_view content_type, std::string_view body);
// Writes a guest's login afresh. `tokens` gets what renewing them will need.
Result<TokenCall> LoginCall(const OauthCredential& oauth, const gateway::TokenRequest& request,
                            Tokens* tokens);
// What the guest gets for the endpoint's reply to its login. With `only_code`, that is no more
// than the error's code and how often to ask again.
gateway::TokenReply RedactLogin(const HttpReply& reply, std::string_view placeholder,
                                bool only_code = false);
// What the guest gets when it asks for a new token with a placeholder.
gateway::TokenReply AnswerRefresh(const Tokens& tokens, const gateway::TokenRequest& request);

}  // namespace space::egress
