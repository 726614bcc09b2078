#include "egress/secret_supply.h"

#include "base/aws_signature.h"
#include "base/log.h"
#include "wire/codec.h"

namespace space::egress {
namespace {

// Failures are cached, so that a failing source is not asked again for every request.
constexpr Duration kFailureLifetime = 1s;

// A presigned URL keeps the date on which it was made, and lasts for up to a week.
Result<> CheckSigningScope(const AwsCredential& aws, std::string_view scope) {
  const std::vector<std::string_view> parts = Split(scope, '/');
  const auto day = [](Timestamp time) { return CompactTime(time).substr(0, 8); };
  if (parts.size() != 4 || scope != aws::ScopeOf(parts[0], parts[1], parts[2]) ||
      parts[0] < day(Now() - 7 * 24h) || parts[0] > day(Now() + 15min))
    return MakeError(ErrorKind::kForbidden, "the request's date is not within the last week");
  return policy::CheckAwsService(aws.services, parts[2]);
}

}  // namespace

Async<> SecretSupply::FetchFromSource(Secret secret, gateway::SupplySecret* supply) {
  CO_TRY_ASSIGN(const SecretSource* source, co_await secrets_->SourceOf(secret));
  CO_TRY_ASSIGN(supply->value, co_await sources_->Fetch(secret.reference));
  supply->lifetime_ms = source->refresh.count();
  co_return Ok();
}

Async<> SecretSupply::FetchSigningKey(OpenedSecret opened, gateway::SupplySecret* supply) {
  const AwsCredential& credential = std::get<AwsCredential>(opened.credential);
  CO_TRY(CheckSigningScope(credential, supply->signing_scope));
  snapshot::S3Credentials key = credential.key;
  Duration lifetime = 24h;
  if (!credential.role_arn.empty()) {
    CO_TRY_ASSIGN(const TokenKeeper::Lent role, co_await tokens_->Get(opened));
    key = {role.tokens.key_id, role.tokens.access_token, role.tokens.session_token};
    lifetime = role.lifetime;
  }
  supply->value = wire::Encode(
      gateway::AwsKey{key.key_id, aws::SigningKey::Derive(key.secret, supply->signing_scope).bytes,
                      key.session_token});
  supply->lifetime_ms = lifetime.count();
  co_return Ok();
}

Async<> SecretSupply::FetchMinted(Secret secret, std::string rejected,
                                  gateway::SupplySecret* supply) {
  CO_TRY_ASSIGN(OpenedSecret opened, secrets_->OpenCredential(std::move(secret)));
  if (opened.secret.kind == policy::SecretKind::kAws)
    co_return co_await FetchSigningKey(std::move(opened), supply);
  CO_TRY_ASSIGN(const TokenKeeper::Lent lent, co_await tokens_->Get(std::move(opened), rejected));
  supply->value = lent.tokens.access_token;
  supply->lifetime_ms = lent.lifetime.count();
  co_return Ok();
}

Task<gateway::SupplySecret> SecretSupply::Fetch(OrgId org, gateway::Want want) {
  gateway::SupplySecret supply{.name = want.secret,
                               .lifetime_ms = kFailureLifetime.count(),
                               .signing_scope = std::move(want.signing_scope)};
  const Result<Secret> secret = co_await secrets_->Get(std::move(org), want.secret);
  if (secret) supply.version = ToMicros(secret->updated_at);
  if (secret && secret->kind != policy::SecretKind::kValue) {
    const Result<> minted = co_await FetchMinted(*secret, want.rejected, &supply);
    if (!minted) supply.failure = minted.error().message;
    co_return supply;
  }
  const Result<> fetched = secret ? co_await FetchFromSource(*secret, &supply) : secret.error();
  LogIfFailed(fetched, "fetching the secret ", supply.name);
  // The guest is told this, and the details of the operator's store are not its business.
  if (!fetched) supply.failure = "its source failed; the server's log says how";
  co_return supply;
}

Async<gateway::TokenReply> SecretSupply::TryToAnswer(OrgId org, gateway::TokenRequest request) {
  CO_TRY_ASSIGN(Secret secret, co_await secrets_->Get(std::move(org), request.secret));
  if (secret.kind <= policy::SecretKind::kAws)
    co_return MakeError(ErrorKind::kForbidden, "it has no token endpoint");
  CO_TRY_ASSIGN(OpenedSecret opened, secrets_->OpenCredential(std::move(secret)));
  CO_TRY_ASSIGN(const json::object fields, ParseFields(request.content_type, request.body));
  const std::string grant = StringAt(fields, "grant_type");
  if (!request.placeholder.empty() && (grant == "refresh_token" || grant == "client_credentials")) {
    CO_TRY_ASSIGN(const TokenKeeper::Lent lent, co_await tokens_->Get(std::move(opened)));
    co_return AnswerRefresh(lent.tokens, request);
  }
  if (!opened.login_placeholder.empty())
    co_return co_await tokens_->LogIn(std::move(opened), std::move(request));
  co_return MakeError(
      ErrorKind::kForbidden,
      "its placeholder works only in the grants refresh_token and client_credentials");
}

Task<gateway::TokenReply> SecretSupply::Answer(OrgId org, gateway::TokenRequest request) {
  const uint64_t id = request.id;
  const Result<gateway::TokenReply> answer =
      co_await TryToAnswer(std::move(org), std::move(request));
  gateway::TokenReply reply =
      answer ? *answer : gateway::TokenReply{.body = answer.error().message};
  reply.id = id;
  co_return reply;
}

}  // namespace space::egress
