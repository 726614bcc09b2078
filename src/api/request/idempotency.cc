#include "api/request/idempotency.h"

#include <algorithm>

#include "base/crypto.h"
#include "base/log.h"
#include "base/reasons.h"

namespace space::api {
namespace {

constexpr Duration kLifetime = 24h;
constexpr Duration kQueueTimeout = 5min;
constexpr size_t kLongestKey = 1024;

void AppendCanonical(const json::value& value, std::string& out) {
  if (const json::object* object = value.if_object()) {
    std::map<std::string_view, const json::value*> sorted;
    for (const auto& member : *object) {
      if (!member.value().is_null()) sorted[member.key()] = &member.value();
    }
    out += StrCat('{', sorted.size(), ':');
    for (const auto& [key, member] : sorted) {
      out += StrCat(key.size(), ':', key);
      AppendCanonical(*member, out);
    }
  } else if (const json::array* array = value.if_array()) {
    out += StrCat('[', array->size(), ':');
    for (const json::value& element : *array) AppendCanonical(element, out);
  } else {
    out += value.is_string() ? StrCat('"', Sha256(value.get_string())) : ToJson(value) + ',';
  }
}

}  // namespace

std::string Fingerprint(std::string_view path, const json::object& body) {
  std::string canonical = StrCat(path.size(), ':', path);
  AppendCanonical(body, canonical);
  return ToHex(Sha256(canonical));
}

std::string Idempotency::ScopeOf(const OrgId& org, std::string_view route, std::string_view key) {
  return ToHex(Sha256(StrCat(org.str(), '\n', route, '\n', key)));
}

Async<Idempotency::Attempt> Idempotency::Begin(OrgId org, std::string route, std::string key,
                                               std::string fingerprint) {
  const auto printable = [](char c) { return c == '\t' || (c >= ' ' && c <= '~'); };
  if (key.empty() || key.size() > kLongestKey || !std::ranges::all_of(key, printable)) {
    co_return MakeError(ErrorKind::kInvalid, "Idempotency-Key must be 1 to ", kLongestKey,
                        " printable ASCII characters");
  }
  // A body may hold a password. Under a random key, the table offers nothing to guess against.
  const store::Claim fresh{.org = org,
                           .scope = ScopeOf(org, route, key),
                           .fingerprint = ToHex(HmacSha256(key, fingerprint)),
                           .request = RequestId::New()};
  Attempt attempt{.lock = co_await queues_.Acquire(fresh.scope, After(kQueueTimeout))};
  if (!attempt.lock) {
    co_return MakeError(ErrorKind::kUnavailable,
                        "a request with this Idempotency-Key is still running");
  }
  CO_TRY_ASSIGN(attempt.claim, co_await table_.Acquire(fresh, Now(), kLifetime));
  if (attempt.claim.fingerprint != fresh.fingerprint) {
    co_return MakeError(ErrorKind::kKeyReused,
                        "this Idempotency-Key was used for a different request");
  }
  attempt.first = attempt.claim.request == fresh.request;
  co_return attempt;
}

Async<> Idempotency::SaveReply(const Attempt* attempt, std::string reply) {
  store::Claim claim = attempt->claim;
  claim.reply = std::move(reply);
  return table_.SaveReply(std::move(claim));
}

bool Idempotency::MayHaveActed(const Error& error) const {
  const bool outcome_unknown = error.kind == ErrorKind::kInternal ||
                               error.kind == ErrorKind::kGuest ||
                               error.kind == ErrorKind::kUnavailable;
  // A move, or a lease that runs out, cuts a call that the guest may have acted on.
  const bool cut = in_cluster_ && error.Is(reason::kSandboxNotRunning);
  return outcome_unknown || cut;
}

Task<> Idempotency::Failed(const Attempt* attempt, Error error) {
  if (attempt->first && !MayHaveActed(error)) {
    LogIfFailed(co_await table_.Release(attempt->claim), "freeing an idempotency key");
  }
}

}  // namespace space::api
