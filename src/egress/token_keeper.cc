#include "egress/token_keeper.h"

#include "base/crypto.h"
#include "base/log.h"

namespace space::egress {
namespace {

// Generous, because giving up on a slow answer can lose a new refresh token.
constexpr Duration kEndpointTimeout = 30s;
constexpr Duration kRenewalLock = kEndpointTimeout + 15s;
constexpr Duration kLockPoll = 100ms;
constexpr Duration kPauseAfterFailure = 5s;
// A guest can provoke a 401 at will, so this limits how often it can cause a renewal.
constexpr Duration kYoungToken = 30s;
constexpr Duration kLongestLoan = 24h;

std::string LockName(const Secret& secret) { return StrCat(secret.org.str(), '/', secret.name); }

std::string TokenContext(const OpenedSecret& opened) {
  return StrCat("tokens\n", LockName(opened.secret), '\n', opened.Lineage());
}

// The time until they should be renewed, which leaves a margin for slow requests and for retries.
Duration TimeLeft(const Tokens& tokens) {
  if (tokens.access_token.empty()) return 0ms;
  if (!tokens.expires_at) return kLongestLoan;
  const auto life = floor<Duration>(*tokens.expires_at - tokens.issued_at);
  const Timestamp due = *tokens.expires_at - std::clamp<Duration>(life / 4, 0ms, 5min);
  return std::clamp<Duration>(floor<Duration>(due - Now()), 0ms, kLongestLoan);
}

Error TooBusy() { return MakeError(ErrorKind::kUnavailable, "its token is still being renewed"); }

}  // namespace

std::string OpenedSecret::Lineage() const {
  const auto* oauth = std::get_if<OauthCredential>(&credential);
  if (oauth == nullptr || oauth->refresh_token.empty()) return fingerprint;
  const policy::ServiceUrl& url = oauth->token_url;
  return ToHex(Sha256(StrCat(url.authority(), url.target, '\n', oauth->refresh_token)));
}

Tokens TokenKeeper::Unseal(const OpenedSecret& opened) const {
  const std::string text =
      Decrypt(key_, opened.secret.sealed_tokens, TokenContext(opened)).value_or("");
  const json::object stored = ParseJsonObject(text).value_or(json::object());
  Tokens tokens = Tokens::FromStored(stored);
  // The credential may now ask for a narrower scope.
  if (StringAt(stored, "fingerprint") != opened.fingerprint) tokens.access_token.clear();
  return tokens;
}

Async<bool> TokenKeeper::TryToLock(OpenedSecret* opened,
                                   std::function<bool(const Tokens&)> needs_lock) {
  Secret& secret = opened->secret;
  for (const Deadline deadline = After(2 * kRenewalLock); !Passed(deadline);
       co_await Sleep(kLockPoll)) {
    CO_TRY_ASSIGN(const std::optional<Secret> stored,
                  co_await table_.Find(secret.org, secret.name));
    if (!stored || stored->updated_at != secret.updated_at)
      co_return MakeError(ErrorKind::kUnavailable, "it has just changed");
    secret.sealed_tokens = stored->sealed_tokens;
    if (!needs_lock(Unseal(*opened))) co_return false;
    CO_TRY_ASSIGN(const bool locked, co_await table_.BeginRenewal(secret, kRenewalLock));
    if (locked) co_return true;
  }
  co_return TooBusy();
}

Async<HttpReply> TokenKeeper::CallAndUnlock(const OpenedSecret* opened, Result<TokenCall> call,
                                            Tokens* tokens, Result<>* read) {
  const Timestamp now = Now();
  const std::string refresh_token = tokens->refresh_token;
  Result<HttpReply> reply =
      call ? co_await http_->Post(call->url, call->headers, call->body, After(kEndpointTimeout))
           : call.error();
  if (call && !reply)
    reply = reply.error().In(StrCat("its token endpoint ", call->url.authority()));
  *read = reply ? ReadRenewal(opened->credential, *reply, opened->login_placeholder, now, tokens)
                : reply.error();
  std::string sealed = opened->secret.sealed_tokens;
  if (*read || tokens->refresh_token != refresh_token) {
    json::object stored = tokens->ToStored();
    stored["fingerprint"] = opened->fingerprint;
    sealed = Encrypt(key_, ToJson(std::move(stored)), TokenContext(*opened));
  }
  // A new refresh token exists nowhere else, so this waits for the database however long it takes.
  for (Result<> saved; !(saved = co_await table_.EndRenewal(opened->secret, sealed));
       co_await Sleep(1s))
    LogIfFailed(saved, "storing the tokens of the secret ", opened->secret.name);
  co_return reply;
}

Async<TokenKeeper::Lent> TokenKeeper::Get(OpenedSecret opened, bool rejected) {
  const auto is_due = [rejected](const Tokens& tokens) {
    return TimeLeft(tokens) == 0ms || (rejected && Now() - tokens.issued_at > kYoungToken);
  };
  Tokens tokens = Unseal(opened);
  if (!is_due(tokens)) co_return Lent{tokens, TimeLeft(tokens)};

  const std::string name = LockName(opened.secret);
  const Semaphore::Permit turn = co_await renewing_.Acquire(name, After(kRenewalLock));
  if (!turn) co_return TooBusy();
  std::erase_if(failures_, [](const auto& each) { return Passed(each.second.until); });
  const auto failure = failures_.find(name);
  Result<> renewed = Ok();
  if (failure != failures_.end() && failure->second.version == opened.secret.updated_at) {
    renewed = failure->second.error;
  } else {
    CO_TRY_ASSIGN(const bool locked, co_await TryToLock(&opened, is_due));
    tokens = Unseal(opened);
    if (locked)
      std::ignore = co_await CallAndUnlock(&opened, RenewalCall(opened.credential, tokens, Now()),
                                           &tokens, &renewed);
    // A conflict is a login that is missing, which cost the endpoint nothing.
    if (!renewed && renewed.error().kind != ErrorKind::kConflict) {
      LogIfFailed(renewed, "renewing the token of the secret ", opened.secret.name);
      failures_[name] = {opened.secret.updated_at, After(kPauseAfterFailure), renewed.error()};
    }
  }
  if (renewed) co_return Lent{tokens, std::max<Duration>(TimeLeft(tokens), 1s)};
  if (tokens.access_token.empty() || (tokens.expires_at && *tokens.expires_at <= Now()))
    co_return renewed.error();
  co_return Lent{tokens, 1s};
}

Async<gateway::TokenReply> TokenKeeper::LogIn(OpenedSecret opened, gateway::TokenRequest request) {
  const Semaphore::Permit turn =
      co_await renewing_.Acquire(LockName(opened.secret), After(kRenewalLock));
  if (!turn) co_return TooBusy();
  const auto is_vacant = [](const Tokens& tokens) { return tokens.access_token.empty(); };
  CO_TRY_ASSIGN(const bool locked, co_await TryToLock(&opened, is_vacant));
  if (!locked) {
    co_return MakeError(ErrorKind::kConflict,
                        "it has a login already; set the secret again to replace that");
  }
  Tokens tokens;
  Result<> read;
  Result<TokenCall> call =
      LoginCall(std::get<OauthCredential>(opened.credential), request, &tokens);
  CO_TRY_ASSIGN(const HttpReply reply,
                co_await CallAndUnlock(&opened, std::move(call), &tokens, &read));
  co_return RedactLogin(reply, opened.login_placeholder);
}

}  // namespace space::egress
