#include "egress/jwt.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include <algorithm>
#include <memory>

#include "base/crypto.h"

namespace space::egress {
namespace {

std::string ToBase64Url(std::string_view data) {
  std::string text = ToBase64(data);
  std::ranges::replace(text, '+', '-');
  std::ranges::replace(text, '/', '_');
  std::erase(text, '=');
  return text;
}

Result<std::shared_ptr<EVP_PKEY>> ReadRsaKey(std::string_view pem) {
  const std::shared_ptr<BIO> input(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())),
                                   BIO_free);
  // Without a callback, OpenSSL would ask the terminal for a password.
  const auto no_password = [](char*, int, int, void*) { return -1; };
  const std::shared_ptr<EVP_PKEY> key(
      PEM_read_bio_PrivateKey(input.get(), nullptr, no_password, nullptr), EVP_PKEY_free);
  ERR_clear_error();
  // A larger key would hold up the event loop.
  if (key && EVP_PKEY_is_a(key.get(), "RSA") == 1 && EVP_PKEY_get_bits(key.get()) <= 4096)
    return key;
  return MakeError(ErrorKind::kInvalid,
                   "must be an RSA private key of up to 4,096 bits in PEM, with its line breaks "
                   "and no password");
}

}  // namespace

Result<> CheckRsaKey(std::string_view pem) { return ReadRsaKey(pem).status(); }

Result<std::string> SignJwt(const json::object& claims, std::string_view pem,
                            std::string_view key_id) {
  TRY_ASSIGN(const std::shared_ptr<EVP_PKEY> key, ReadRsaKey(pem));
  json::object header = {{"alg", "RS256"}, {"typ", "JWT"}};
  if (!key_id.empty()) header["kid"] = key_id;
  const std::string text = StrCat(ToBase64Url(ToJson(header)), '.', ToBase64Url(ToJson(claims)));
  const std::shared_ptr<EVP_MD_CTX> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  std::string signature(EVP_PKEY_get_size(key.get()), '\0');
  size_t size = signature.size();
  if (EVP_DigestSignInit(context.get(), nullptr, EVP_sha256(), nullptr, key.get()) != 1 ||
      EVP_DigestSign(context.get(), reinterpret_cast<unsigned char*>(signature.data()), &size,
                     reinterpret_cast<const unsigned char*>(text.data()), text.size()) != 1) {
    ERR_clear_error();
    return MakeError(ErrorKind::kInvalid, "its private key cannot sign");
  }
  return StrCat(text, '.', ToBase64Url(signature.substr(0, size)));
}

std::string_view WithoutSignature(std::string_view token) {
  // "eyJ" is how the base64 of a JSON object starts. With "alg": "none", the claims are the token.
  const std::vector<std::string_view> parts = Split(token, '.');
  if (parts.size() != 3 || !parts[0].starts_with("eyJ") || !parts[1].starts_with("eyJ") ||
      parts[2].size() < 16)
    return "";
  return token.substr(0, token.size() - parts[2].size());
}

}  // namespace space::egress
