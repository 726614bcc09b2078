#include "gateway/secrets/injection.h"

#include <algorithm>

#include "base/crypto.h"
#include "http/form.h"
#include "wire/codec.h"

namespace space::gateway {
namespace {

// Above the largest request of the services that hash whole bodies: a Lambda function's, at 70 MB.
constexpr size_t kMaxSignedBodyBytes = 128 * kMiB;
constexpr size_t kMaxBodyWithFieldsBytes = 16 * kMiB;

// As S3's errors show the request that it checked the signature of.
std::string SpacedHex(std::string_view text) {
  std::string hex;
  for (const char& c : text) hex += StrCat(hex.empty() ? "" : " ", ToHex({&c, 1}));
  return hex;
}

}  // namespace

size_t Injection::BytesToHold() const {
  if (!request_->has_body) return 0;
  if (aws_) return aws_->request.NeedsBody(*request_) ? kMaxSignedBodyBytes : 0;
  if (keyring_->HasFieldsFor(host_, port_) && HasFields(*request_)) return kMaxBodyWithFieldsBytes;
  return keyring_->TokenEndpointsAt(*request_, host_, port_).empty() ? 0 : kMaxTokenRequestBytes;
}

Result<std::optional<TokenRequest>> Injection::ForTokenDesk(bool body_is_whole) const {
  const auto endpoints = keyring_->TokenEndpointsAt(*request_, host_, port_);
  if (endpoints.empty()) return std::nullopt;
  const std::string_view authorization = request_->Get("Authorization");
  const std::string text =
      http::PercentDecode(StrCat(body_->held().substr(0, kMaxTokenRequestBytes), '&', authorization,
                                 '&', http::DecodeBasic(authorization).value_or("")),
                          false);
  auto chosen = std::ranges::find_if(endpoints, [&](const Keyring::TokenEndpoint& each) {
    return text.find(each.placeholder) != std::string::npos;
  });
  const bool has_placeholder = chosen != endpoints.end();
  if (!has_placeholder)
    chosen = std::ranges::find(endpoints, true, &Keyring::TokenEndpoint::takes_login);
  if (chosen == endpoints.end()) return std::nullopt;

  TokenRequest asked{.secret = chosen->secret,
                     .placeholder = has_placeholder ? chosen->placeholder : "",
                     .content_type = std::string(request_->Get("Content-Type")),
                     .accept = std::string(request_->Get("Accept")),
                     .user_agent = std::string(request_->Get("User-Agent")),
                     .authorization = std::string(authorization),
                     .body = body_->held()};
  // Passing on any other spelling of the request could bring real tokens into the guest.
  if (request_->method != "POST" || !chosen->is_exact || !body_is_whole || !HasFields(*request_) ||
      wire::Encode(asked).size() > kMaxTokenRequestBytes) {
    return Denied("secret", StrCat("the token endpoint of the secret ", chosen->secret,
                                   " takes only a POST of a short form or JSON object"));
  }
  return asked;
}

Result<std::vector<SecretUse>> Injection::FindUses(bool body_is_whole) {
  const std::string_view body = body_is_whole ? std::string_view(body_->held()) : "";
  TRY_ASSIGN(std::vector<SecretUse> uses,
             keyring_->FindUses(*request_, host_, port_, aws_ ? "" : body));
  if (!aws_) return uses;
  if (aws_->request.NeedsBody(*request_) && !body_is_whole) {
    return Denied("secret",
                  "the gateway signs a body above 128 MiB only if x-amz-content-sha256 is sent");
  }
  TRY_ASSIGN(aws_->use.signing_scope,
             aws_->request.Prepare(*request_, body, aws_->services, Now()));
  uses.push_back(aws_->use);
  return uses;
}

Result<> Injection::Apply(const std::vector<SecretUse>& uses) {
  std::string& body = body_->held();
  const size_t size_before = body.size();
  TRY(keyring_->Inject(uses, host_, port_, request_, &body));
  if (request_->length) *request_->length += body.size() - size_before;
  if (!aws_) return Ok();
  TRY_ASSIGN(aws_key_, keyring_->KeyFor(aws_->use));
  AwsRequest::Signed made = aws_->request.Sign(aws_key_, body, request_);
  if (made.chunks) body_->SignChunks(std::move(*made.chunks));
  aws_signature_ = std::move(made.signature);
  return Ok();
}

void Injection::NoteResponse(const Head& response, const std::vector<SecretUse>& uses,
                             Redactor* redactor) {
  if (response.status == 401) keyring_->NoteRejected(uses);
  // A redactor would hold back the end of each event, such as a model's last words.
  if (!aws_ || response.Get("Content-Type") == "application/vnd.amazon.eventstream") return;
  const std::string& token = aws_key_.session_token;
  Patterns patterns = {aws_signature_, token, http::PercentEncode(token)};
  if (response.status >= 300) {
    // The key's id is no secret, so the logs and listings that hold it are left whole.
    patterns.push_back(aws_key_.key_id);
    for (const std::string& each : Patterns(patterns)) {
      if (each.size() >= 16) patterns.push_back(SpacedHex(each));
    }
  }
  std::erase_if(patterns, [](const std::string& each) { return each.size() < 16; });
  redactor->Add(std::make_shared<Patterns>(std::move(patterns)));
}

}  // namespace space::gateway
