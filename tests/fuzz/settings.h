// The policies and secrets that the targets run under.
#pragma once

#include "gateway/common/protocol.h"

namespace space::fuzz {

inline constexpr char kSecret[] = "s3cr3t/Va+lue\"0f";
inline constexpr char kPlaceholder[] = "space_secret_0";
// Secrets may go only here.
inline constexpr char kSecretHost[] = "api.site.test";
// Every policy denies it.
inline constexpr char kDeniedHost[] = "denied.site.test";

// By the last digit of `choice`:
//   0  *.site.test, also on port 22, and 203.0.113.0/24, with TLS terminated but for
//      pinned.site.test. Nothing under api.site.test/admin. A placeholder, and a header rule for
//      /rule
//   1  the same, with a secret that must be fetched
//   2  the same, with the secret deleted
//   3  as 0, but only GET under /public
//   4  anything by default, with TLS never terminated
//   5  anything by default, and denied TLS terminated
//   6  nothing
//   7  whatever a person allows within a minute
gateway::Settings SettingsFor(std::string_view choice);

}  // namespace space::fuzz
