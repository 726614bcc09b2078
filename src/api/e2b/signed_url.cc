#include "api/e2b/signed_url.h"

#include <algorithm>
#include <map>

#include "api/e2b/envd/file_messages.h"
#include "api/e2b/names.h"
#include "base/crypto.h"

namespace space::api::e2b {

Result<SignedUrl> SignedUrl::Of(const http::Head& request) {
  const Error refusal =
      MakeError(ErrorKind::kUnauthorized,
                "send the sandbox's envdAccessToken as X-Access-Token, or use a signed file URL; "
                "connect to the sandbox for a new token");
  TRY_ASSIGN(const http::Target target, http::Target::Parse(request.target));
  if (target.segments != std::vector<std::string>{"files"} ||
      (request.method != "GET" && request.method != "HEAD" && request.method != "POST"))
    return refusal;
  SignedUrl url{.operation = request.method == "POST" ? "write" : "read"};
  std::map<std::string_view, std::string*> unseen = {{"path", &url.path},
                                                     {"username", &url.user},
                                                     {"signature_expiration", &url.expiry},
                                                     {"signature", &url.signature}};
  // Anything else, or anything twice, would be acted on without having been signed.
  for (const auto& [name, value] : target.query) {
    const auto found = unseen.extract(name);
    if (!found) return refusal;
    *found.mapped() = value;
  }
  // A '+' that nobody escaped.
  std::ranges::replace(url.signature, ' ', '+');
  // With a colon in the user, the same signed text could stand for another path.
  if (url.signature.empty() || url.user.find(':') != std::string::npos ||
      (!url.expiry.empty() && !ParseInt<int64_t>(url.expiry)))
    return refusal;
  // Anyone can have this text hashed once for each of many sandboxes.
  constexpr size_t kLongestUserAndExpiry = 512;
  if (url.path.size() > envd::kMaxPathBytes ||
      url.user.size() + url.expiry.size() > kLongestUserAndExpiry)
    return MakeError(ErrorKind::kUnauthorized, "a signed URL's path or user is too long");
  return url;
}

bool SignedUrl::IsSignedWith(std::string_view access_token) const {
  std::string expected =
      "v1_" + ToBase64(Sha256(StrCat(path, ':', operation, ':', user, ':', access_token,
                                     expiry.empty() ? "" : ":", expiry)));
  std::erase(expected, '=');
  return SecretsEqual(expected, signature);
}

bool SignedUrl::HasExpired(Timestamp now) const {
  return !expiry.empty() && ParseInt<int64_t>(expiry).value_or(0) < ToMicros(now) / 1'000'000;
}

// Anyone can ask for this, so searches of all sandboxes run one at a time, and each yields.
Async<std::optional<store::TokenHolder>> UrlSigners::Find(const SignedUrl* url, SandboxId sandbox) {
  Semaphore::Permit lock;
  if (sandbox.empty()) {
    lock = co_await searching_.Acquire(After(30s));
    if (!lock) co_return MakeError(ErrorKind::kCapacity, "too many signed URLs at once");
  }
  for (std::optional<store::TokenHolder> last;;) {
    CO_TRY_ASSIGN(const auto page, co_await holders_->List(sandbox, last));
    for (size_t tried = 0; const store::TokenHolder& each : page) {
      if (url->IsSignedWith(signer_->MakeToken(TokenKind::kAccess, each.key, IdOf(each.sandbox))))
        co_return each;
      if (++tried % 64 == 0) co_await Yield();
    }
    if (page.size() < store::TokenHolderTable::kPage) co_return std::nullopt;
    last = page.back();
  }
}

}  // namespace space::api::e2b
