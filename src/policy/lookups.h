// Which of a guest's DNS queries may leave the host. The gateway and the dialer both decide that.
#pragma once

#include "policy/policy.h"

namespace space::policy {

// The types of record that the host looks up for a guest, by their numbers in DNS.
enum class RecordType : uint16_t { kMx = 15, kTxt = 16, kSrv = 33 };
// "MX", "TXT" or "SRV". Empty for any other number.
std::string_view NameOf(RecordType type);

// NAME, if `name` is _SERVICE._PROTOCOL.NAME with a service name that RFC 6335 allows. Otherwise
// `name`. So a guest chooses at most 15 characters of a query under a name that is not a wildcard.
std::string_view WithoutService(std::string_view name);
// The name whose rules decide a query.
inline std::string_view SubjectOf(std::string_view name, RecordType type) {
  return type == RecordType::kSrv ? WithoutService(name) : name;
}

// Whether `name` is under a suffix that only private networks use, such as .internal.
bool IsInternalName(std::string_view name);
// Whether `name` is that of a reverse lookup, and so is no host's.
bool IsReverseName(std::string_view name);

// `name` must be canonical.
Verdict DecideLookup(const Policy& policy, const std::string& name, RecordType type);

}  // namespace space::policy
