#include "api/signer.h"

#include "base/crypto.h"

namespace space::api {
namespace {

constexpr std::string_view kTokenPrefix = "dpt_";
constexpr std::string_view kPreviewPrefix = "pvt_";
constexpr std::string_view kAccessPrefix = "sat_";
constexpr std::string_view kTrafficPrefix = "stt_";
constexpr std::string_view kCursorPrefix = "pc1_";
// After its prefix, a stream token has its expiry in decimal, and then its signature in hex.
constexpr size_t kExpiryDigits = 16;
constexpr size_t kSignatureDigits = 48;

}  // namespace

std::string Signer::Sign(std::string_view purpose, std::string_view subject,
                         std::string_view value) const {
  const std::string text = StrCat(purpose, subject.size(), ':', subject, value);
  return ToHex(HmacSha256(key_, text)).substr(0, kSignatureDigits);
}

std::string Signer::MakeStreamToken(std::string_view session, Timestamp expires_at) const {
  std::string expiry = StrCat(ToMicros(expires_at) / 1000);
  expiry.insert(0, kExpiryDigits - expiry.size(), '0');
  return StrCat(kTokenPrefix, expiry, Sign(kTokenPrefix, session, expiry));
}

Result<> Signer::CheckStreamToken(std::string_view token, std::string_view session,
                                  Timestamp now) const {
  const std::string_view expiry =
      token.substr(std::min(token.size(), kTokenPrefix.size()), kExpiryDigits);
  if (!SecretsEqual(token, StrCat(kTokenPrefix, expiry, Sign(kTokenPrefix, session, expiry)))) {
    return MakeError(ErrorKind::kUnauthorized, "a stream needs its own session's attach.token");
  }
  if (ParseInt<int64_t>(expiry) < ToMicros(now) / 1000) {
    return MakeError(ErrorKind::kUnauthorized,
                     "the token has expired; get the session for a new one");
  }
  return Ok();
}

std::string Signer::MakePreviewToken(std::string_view grant) const {
  return StrCat(kPreviewPrefix, Sign(kPreviewPrefix, grant, ""));
}

std::string Signer::MakeAccessToken(std::string_view sandbox) const {
  return StrCat(kAccessPrefix, sandbox, Sign(kAccessPrefix, sandbox, ""));
}

std::string Signer::MakeTrafficToken(std::string_view sandbox) const {
  return StrCat(kTrafficPrefix, sandbox, Sign(kTrafficPrefix, sandbox, ""));
}

std::string Signer::MakeVolumeToken(std::string_view volume) const {
  return Sign("volume", volume, "");
}

std::string_view Signer::SandboxNamedBy(std::string_view token) {
  constexpr size_t kAround = kAccessPrefix.size() + kSignatureDigits;
  if (!token.starts_with(kAccessPrefix) || token.size() < kAround) return "";
  return token.substr(kAccessPrefix.size(), token.size() - kAround);
}

std::string Signer::MakeCursor(std::string_view scope, std::string_view position) const {
  return StrCat(kCursorPrefix, position, '.', Sign(kCursorPrefix, scope, position));
}

Result<std::string> Signer::ReadCursor(std::string_view scope, std::string_view cursor) const {
  std::string_view position = cursor.substr(std::min(cursor.size(), kCursorPrefix.size()));
  position = position.substr(0, position.rfind('.'));
  if (SecretsEqual(cursor, MakeCursor(scope, position))) return std::string(position);
  return MakeError(ErrorKind::kInvalid, "the cursor is not one that this listing gave out")
      .With("field", "cursor");
}

}  // namespace space::api
