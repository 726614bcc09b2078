// Why a request did not go through. An Error that names a rule means that it was denied. An Error
// without one means that it was allowed, but failed.
#pragma once

#include "base/result.h"

namespace space::gateway {

inline Error Denied(std::string rule, std::string reason, ErrorKind kind = ErrorKind::kForbidden) {
  return Error{kind, std::move(reason), {{"rule", std::move(rule)}}};
}

inline Error Malformed(std::string reason) {
  return Denied("malformed", std::move(reason), ErrorKind::kInvalid);
}

inline Error SecretUnavailable(std::string_view name, std::string_view why) {
  return Denied("secret", StrCat("the secret ", name, " cannot be fetched: ", why),
                ErrorKind::kUnavailable);
}

// A malformed response is logged as the upstream's failure, not as a denial.
inline Error UpstreamFault(const Error& error) {
  return MakeError(ErrorKind::kUnavailable, "the upstream's response: ", error.message);
}

// The error for a denial by one of the policy's rules, or one of the dialer's.
inline Error DeniedBy(const std::string& rule) {
  return Denied(rule, rule == "private"   ? "its address is private or the host's own"
                      : rule == "limit"   ? "the sandbox has too many connections or requests open"
                      : rule == "lease"   ? "the sandbox's worker has lost touch with its cluster"
                      : rule == "default" ? "no rule of the sandbox's network policy allows it"
                                          : "the sandbox's network policy forbids it");
}

inline std::string RuleOf(const Error& error) {
  return error.details.empty() ? "" : error.details.front().value;
}

}  // namespace space::gateway
