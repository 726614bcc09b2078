#include "egress/token_keeper.h"

#include "base/crypto.h"
#include "base/log.h"

namespace space::egress {
namespace {

// Generous, because giving up on a slow answer can lose a new refresh token.
constexpr Duration kEndpointTimeout = 30s;
constexpr Duration kRenewalLock = kEndpointTimeout + 15s;
// How long a request waits for a renewal while the old token still works.
constexpr Duration kBriefWait = 3s;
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

Async<std::optional<Timestamp>> TokenKeeper::Lock(OpenedSecret* opened, Need needed) {
  Secret& secret = opened->secret;
  for (const Deadline deadline = After(2 * kRenewalLock); !Passed(deadline) && !closed_;
       co_await Sleep(kLockPoll)) {
    CO_TRY_ASSIGN(const std::optional<Secret> stored,
                  co_await table_.Find(secret.org, secret.name));
    if (!stored || stored->updated_at != secret.updated_at)
      co_return MakeError(ErrorKind::kUnavailable, "it has just changed");
    secret.sealed_tokens = stored->sealed_tokens;
    if (!needed(Unseal(*opened))) co_return std::nullopt;
    const Timestamp end = Now() + kRenewalLock;
    CO_TRY_ASSIGN(const bool locked, co_await table_.BeginRenewal(secret, end));
    if (locked) co_return end;
  }
  co_return TooBusy();
}

Async<HttpReply> TokenKeeper::CallAndUnlock(const OpenedSecret* opened, Timestamp lock,
                                            Result<TokenCall> call, Tokens* tokens,
                                            Result<>* read) {
  if (closed_) call = TooBusy();
  ++calls_;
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
  for (Result<> saved; !(saved = co_await table_.EndRenewal(opened->secret, lock, sealed));
       co_await Sleep(1s))
    LogIfFailed(saved, "storing the tokens of the secret ", opened->secret.name);
  --calls_;
  call_ended_.NotifyAll();
  co_return reply;
}

Async<Tokens> TokenKeeper::Renew(OpenedSecret opened, Need is_due) {
  CO_TRY_ASSIGN(const std::optional<Timestamp> lock, co_await Lock(&opened, std::move(is_due)));
  Tokens tokens = Unseal(opened);
  if (!lock) co_return tokens;
  Result<> read;
  std::ignore = co_await CallAndUnlock(
      &opened, *lock, RenewalCall(opened.credential, tokens, Now()), &tokens, &read);
  CO_TRY(read);
  co_return tokens;
}

Task<> TokenKeeper::Fulfil(std::shared_ptr<Renewal> renewal, OpenedSecret opened, Need is_due) {
  const std::string name = opened.secret.name;
  Result<Tokens> tokens = co_await Renew(std::move(opened), std::move(is_due));
  // A conflict is a login that is missing, which cost the endpoint nothing.
  const bool backs_off = !tokens && tokens.error().kind != ErrorKind::kConflict;
  if (backs_off) LogIfFailed(tokens, "renewing the token of the secret ", name);
  renewal->kept_until = After(backs_off ? kPauseAfterFailure : 0ms);
  renewal->outcome = std::move(tokens);
  renewal->ended.NotifyAll();
}

Async<TokenKeeper::Lent> TokenKeeper::Get(OpenedSecret opened, std::string rejected) {
  const Need is_due = [rejected](const Tokens& tokens) {
    return TimeLeft(tokens) == 0ms ||
           (rejected == Sha256(tokens.access_token) && Now() - tokens.issued_at > kYoungToken);
  };
  const Tokens old = Unseal(opened);
  if (!is_due(old)) co_return Lent{old, TimeLeft(old)};

  std::erase_if(renewals_, [](const auto& each) { return Passed(each.second->kept_until); });
  std::shared_ptr<Renewal>& latest = renewals_[LockName(opened.secret)];
  if (!latest || latest->version != opened.secret.updated_at) {
    latest = std::make_shared<Renewal>();
    latest->version = opened.secret.updated_at;
    tasks_.Spawn(Fulfil(latest, std::move(opened), is_due));
  }
  const std::shared_ptr<Renewal> renewal = latest;
  const auto still_works = [&old] {
    return !old.access_token.empty() && (!old.expires_at || *old.expires_at > Now());
  };
  if (!renewal->outcome) co_await renewal->ended.Wait(After(kBriefWait));
  if (!renewal->outcome && !still_works())
    co_await renewal->ended.Wait(After(gateway::kServerTimeout));
  const Result<Tokens> renewed = renewal->outcome.value_or(TooBusy());
  if (renewed) co_return Lent{*renewed, std::max<Duration>(TimeLeft(*renewed), 1s)};
  if (still_works()) co_return Lent{old, 1s};
  co_return renewed.error();
}

Async<gateway::TokenReply> TokenKeeper::LogIn(OpenedSecret opened, gateway::TokenRequest request) {
  const auto is_vacant = [](const Tokens& tokens) { return tokens.access_token.empty(); };
  CO_TRY_ASSIGN(const std::optional<Timestamp> lock, co_await Lock(&opened, is_vacant));
  if (!lock) {
    co_return MakeError(ErrorKind::kConflict,
                        "it has a login already; set the secret again to replace that");
  }
  const auto& oauth = std::get<OauthCredential>(opened.credential);
  Tokens tokens;
  Result<> read;
  Result<TokenCall> call = LoginCall(oauth, request, &tokens);
  CO_TRY_ASSIGN(const HttpReply reply,
                co_await CallAndUnlock(&opened, *lock, std::move(call), &tokens, &read));
  // An error may quote the request, which then holds the client's secret.
  co_return RedactLogin(reply, opened.login_placeholder, !read && !oauth.client_secret.empty());
}

Task<> TokenKeeper::Close() {
  closed_ = true;
  for (const Deadline deadline = After(kEndpointTimeout); calls_ > 0 && !Passed(deadline);)
    co_await call_ended_.Wait(deadline);
}

}  // namespace space::egress
