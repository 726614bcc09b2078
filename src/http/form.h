// Percent-encoding, and the NAME=VALUE&... of queries and forms.
#pragma once

#include "http/message.h"

namespace space::http {

inline constexpr std::string_view kFormType = "application/x-www-form-urlencoded";
inline constexpr std::string_view kJsonType = "application/json";

// Leaves letters, digits, "-._~" and the characters in `also` as they are.
std::string PercentEncode(std::string_view text, std::string_view also = "");
// Returns text with a malformed escape as it is, which is how most servers read it.
std::string PercentDecode(std::string_view text, bool plus_is_space = false);

// Decoded, and in order.
Fields ParseForm(std::string_view text);
std::string FormatForm(const Fields& fields);

// In lower case, and without parameters such as the charset.
std::string MediaType(std::string_view content_type);

// The "user:password" in an Authorization header of the scheme Basic.
std::optional<std::string> DecodeBasic(std::string_view value);
std::string EncodeBasic(std::string_view credentials);

}  // namespace space::http
