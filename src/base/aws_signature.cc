#include "base/aws_signature.h"

#include "base/crypto.h"
#include "base/strings.h"

namespace space::aws {

SigningKey SigningKey::Derive(std::string_view secret_access_key, std::string scope) {
  std::string key = StrCat("AWS4", secret_access_key);
  for (const std::string_view part : Split(scope, '/')) key = HmacSha256(key, part);
  return {std::move(scope), std::move(key)};
}

std::string SigningKey::Sign(std::string_view kind, std::string_view time,
                             std::string_view text) const {
  return ToHex(HmacSha256(bytes, StrCat(kAlgorithm, kind, '\n', time, '\n', scope, '\n', text)));
}

std::string ScopeOf(std::string_view time, std::string_view region, std::string_view service) {
  return StrCat(time.substr(0, 8), '/', region, '/', service, "/aws4_request");
}

std::string CanonicalRequest::SignedHeaders() const {
  std::string names;
  for (const auto& [name, value] : headers) names += StrCat(names.empty() ? "" : ";", name);
  return names;
}

std::string CanonicalRequest::Signature(const SigningKey& key, std::string_view time) const {
  std::string text = StrCat(method, '\n', path, '\n', query, '\n');
  for (const auto& [name, value] : headers) text += StrCat(name, ':', value, '\n');
  text += StrCat('\n', SignedHeaders(), '\n', payload_hash);
  return key.Sign("", time, ToHex(Sha256(text)));
}

std::string CanonicalRequest::Authorization(std::string_view key_id, const SigningKey& key,
                                            std::string_view signature) const {
  return StrCat(kAlgorithm, " Credential=", key_id, '/', key.scope,
                ", SignedHeaders=", SignedHeaders(), ", Signature=", signature);
}

}  // namespace space::aws
