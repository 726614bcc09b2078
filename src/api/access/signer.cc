#include "api/access/signer.h"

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
constexpr size_t kSignatureDigits = 48;  // Of a token's, the first name its holder.

// As long as `text`. What is not a digit comes out as one, so it fails any later comparison.
std::string XorOfHex(std::string_view text, std::string_view mask) {
  constexpr std::string_view kHex = "0123456789abcdef";
  std::string mixed(text);
  for (size_t i = 0; i < mixed.size(); ++i)
    mixed[i] = kHex[(kHex.find(text[i]) ^ kHex.find(mask[i])) % kHex.size()];
  return mixed;
}

}  // namespace

std::string Signer::Sign(std::string_view purpose, std::string_view subject,
                         std::string_view value) const {
  const std::string text = StrCat(purpose, subject.size(), ':', subject, value);
  return ToHex(HmacSha256(key_, text)).substr(0, kSignatureDigits);
}

// An operator may have chosen a guessable key, so the start of its hash is not shown.
std::string Signer::Endorse(const KeyId& holder, std::string_view purpose,
                            std::string_view text) const {
  const std::string signature =
      Sign(StrCat("held ", purpose), holder.hex, text).substr(KeyId::kDigits);
  return XorOfHex(holder.hex, Sign("mask", signature, "")) + signature;
}

KeyId Signer::HolderNamedBy(std::string_view token) const {
  if (token.size() < kSignatureDigits) return {};
  token.remove_prefix(token.size() - kSignatureDigits);
  return {
      XorOfHex(token.substr(0, KeyId::kDigits), Sign("mask", token.substr(KeyId::kDigits), ""))};
}

std::string Signer::MakeStreamToken(const KeyId& holder, std::string_view session,
                                    Timestamp expires_at) const {
  std::string expiry = StrCat(ToMicros(expires_at) / 1000);
  expiry.insert(0, kExpiryDigits - expiry.size(), '0');
  return StrCat(kTokenPrefix, expiry, Endorse(holder, kTokenPrefix, StrCat(expiry, session)));
}

Result<KeyId> Signer::ReadStreamToken(std::string_view token, std::string_view session,
                                      Timestamp now) const {
  const std::string_view expiry =
      token.substr(std::min(token.size(), kTokenPrefix.size()), kExpiryDigits);
  KeyId holder = HolderNamedBy(token);
  if (!SecretsEqual(token, StrCat(kTokenPrefix, expiry,
                                  Endorse(holder, kTokenPrefix, StrCat(expiry, session))))) {
    return MakeError(ErrorKind::kUnauthorized, "a stream needs its own session's attach.token");
  }
  if (ParseInt<int64_t>(expiry) < ToMicros(now) / 1000) {
    return MakeError(ErrorKind::kUnauthorized,
                     "the token has expired; get the session for a new one");
  }
  return holder;
}

std::string Signer::MakeToken(TokenKind kind, const KeyId& holder, std::string_view subject) const {
  switch (kind) {
    case TokenKind::kPreview:
      return StrCat(kPreviewPrefix, Endorse(holder, kPreviewPrefix, subject));
    case TokenKind::kAccess:
      return StrCat(kAccessPrefix, subject, Endorse(holder, kAccessPrefix, subject));
    case TokenKind::kTraffic:
      return StrCat(kTrafficPrefix, subject, Endorse(holder, kTrafficPrefix, subject));
    case TokenKind::kVolume: break;
  }
  return Endorse(holder, "volume", subject);
}

std::optional<KeyId> Signer::ReadToken(TokenKind kind, std::string_view token,
                                       std::string_view subject) const {
  KeyId holder = HolderNamedBy(token);
  if (!SecretsEqual(token, MakeToken(kind, holder, subject))) return std::nullopt;
  return holder;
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
