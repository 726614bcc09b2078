// The arithmetic of AWS's Signature Version 4. This is pure.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace space::aws {

inline constexpr std::string_view kAlgorithm = "AWS4-HMAC-SHA256";

// A key that signs only for one day, region and service.
struct SigningKey {
  std::string scope;  // "20300131/eu-west-1/s3/aws4_request".
  std::string bytes;

  static SigningKey Derive(std::string_view secret_access_key, std::string scope);
  // In hex. `kind` follows the algorithm's name, as "-PAYLOAD" does for a chunk of a body.
  std::string Sign(std::string_view kind, std::string_view time, std::string_view text) const;
};
// `time` is as CompactTime writes it.
std::string ScopeOf(std::string_view time, std::string_view region, std::string_view service);

// Each part is already in its canonical form.
struct CanonicalRequest {
  std::string method;
  std::string path;
  std::string query;
  std::map<std::string, std::string> headers;
  std::string payload_hash;

  std::string SignedHeaders() const;
  std::string Signature(const SigningKey& key, std::string_view time) const;
  // The value of the Authorization header.
  std::string Authorization(std::string_view key_id, const SigningKey& key,
                            std::string_view signature) const;
};

}  // namespace space::aws
