// Randomness, hashes and encodings. Strings hold raw bytes unless a name says otherwise.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace space {

std::string RandomBytes(size_t count);
std::string Sha256(std::string_view data);
std::string HmacSha256(std::string_view key, std::string_view data);
// Takes the same time wherever the first difference is.
bool SecretsEqual(std::string_view a, std::string_view b);

// AES-256-GCM with a random nonce. Decrypting fails unless `context` is the same.
std::string Encrypt(std::string_view key, std::string_view plain, std::string_view context);
std::optional<std::string> Decrypt(std::string_view key, std::string_view sealed,
                                   std::string_view context);

std::string ToHex(std::string_view data);
std::string ToBase64(std::string_view data);
// The standard alphabet, padded, with no white space.
std::optional<std::string> FromBase64(std::string_view text);

}  // namespace space
