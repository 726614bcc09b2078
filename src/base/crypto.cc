#include "base/crypto.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>
#include <openssl/sha.h>

#include <algorithm>
#include <boost/algorithm/hex.hpp>
#include <cstdlib>
#include <memory>

namespace space {
namespace {

const unsigned char* Bytes(std::string_view data) {
  return reinterpret_cast<const unsigned char*>(data.data());
}
unsigned char* Buffer(std::string& data) { return reinterpret_cast<unsigned char*>(data.data()); }

// Carrying on with an empty key or hash would be worse than stopping.
void Require(bool succeeded) {
  if (!succeeded) std::abort();
}

constexpr size_t kNonceBytes = 12;
constexpr size_t kTagBytes = 16;

// Encrypts or decrypts `text` in place, and either makes or checks `tag`.
bool RunGcm(bool encrypt, std::string_view key, std::string_view nonce, std::string_view context,
            std::string& text, std::string& tag) {
  const std::unique_ptr<EVP_CIPHER_CTX, void (*)(EVP_CIPHER_CTX*)> owner(EVP_CIPHER_CTX_new(),
                                                                         EVP_CIPHER_CTX_free);
  EVP_CIPHER_CTX* cipher = owner.get();
  int size = 0;
  return key.size() == 32 &&
         EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), nullptr, Bytes(key), Bytes(nonce), encrypt) ==
             1 &&
         EVP_CipherUpdate(cipher, nullptr, &size, Bytes(context),
                          static_cast<int>(context.size())) == 1 &&
         EVP_CipherUpdate(cipher, Buffer(text), &size, Bytes(text),
                          static_cast<int>(text.size())) == 1 &&
         (encrypt ||
          EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_SET_TAG, kTagBytes, tag.data()) == 1) &&
         EVP_CipherFinal_ex(cipher, Buffer(text), &size) == 1 &&
         (!encrypt ||
          EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_GET_TAG, kTagBytes, tag.data()) == 1);
}

}  // namespace

std::string RandomBytes(size_t count) {
  std::string bytes(count, '\0');
  Require(RAND_bytes(Buffer(bytes), static_cast<int>(count)) == 1);
  return bytes;
}

std::string Sha256(std::string_view data) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  Require(SHA256(Bytes(data), data.size(), Buffer(digest)) != nullptr);
  return digest;
}

std::string HmacSha256(std::string_view key, std::string_view data) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  Require(HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), Bytes(data), data.size(),
               Buffer(digest), nullptr) != nullptr);
  return digest;
}

bool SecretsEqual(std::string_view a, std::string_view b) {
  return a.size() == b.size() && CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0;
}

std::string Encrypt(std::string_view key, std::string_view plain, std::string_view context) {
  const std::string nonce = RandomBytes(kNonceBytes);
  std::string text(plain);
  std::string tag(kTagBytes, '\0');
  Require(RunGcm(true, key, nonce, context, text, tag));
  return nonce + tag + text;
}

std::optional<std::string> Decrypt(std::string_view key, std::string_view sealed,
                                   std::string_view context) {
  if (sealed.size() < kNonceBytes + kTagBytes) return std::nullopt;
  std::string tag(sealed.substr(kNonceBytes, kTagBytes));
  std::string text(sealed.substr(kNonceBytes + kTagBytes));
  if (!RunGcm(false, key, sealed.substr(0, kNonceBytes), context, text, tag)) return std::nullopt;
  return text;
}

std::string ToHex(std::string_view data) {
  std::string text;
  boost::algorithm::hex_lower(data, std::back_inserter(text));
  return text;
}

std::string ToBase64(std::string_view data) {
  std::string text((data.size() + 2) / 3 * 4 + 1, '\0');
  text.resize(EVP_EncodeBlock(Buffer(text), Bytes(data), static_cast<int>(data.size())));
  return text;
}

std::optional<std::string> FromBase64(std::string_view text) {
  // OpenSSL decodes padding anywhere as zeros, and skips white space at either end.
  const size_t padding = text.size() - std::min(text.find('='), text.size());
  if (padding > 2 || (padding == 2 && !text.ends_with('=')) || text.size() % 4 != 0) return {};
  std::string data(text.size() / 4 * 3, '\0');
  const int length = EVP_DecodeBlock(Buffer(data), Bytes(text), static_cast<int>(text.size()));
  if (length != static_cast<int>(data.size())) return std::nullopt;
  data.resize(data.size() - padding);
  return data;
}

}  // namespace space
