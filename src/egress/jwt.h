// JSON Web Tokens.
#pragma once

#include "base/json.h"

namespace space::egress {

Result<> CheckRsaKey(std::string_view pem);
// With RS256. `key_id` may be empty.
Result<std::string> SignJwt(const json::object& claims, std::string_view pem,
                            std::string_view key_id);

// "HEADER.CLAIMS.", which is useless as a token. Empty if `token` is not a signed JWT.
std::string_view WithoutSignature(std::string_view token);

}  // namespace space::egress
