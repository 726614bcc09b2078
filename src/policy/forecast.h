// What a gateway would decide about an attempt that nobody has made yet.
#pragma once

#include "policy/log_entry.h"
#include "policy/policy.h"

namespace space::policy {

// Reads the protocol (kHttp, kHttps or kTcp), host, port, method and path of `attempt`. The host
// "*.NAME" stands for a subdomain that no rule names by itself.
Verdict Forecast(const Policy& policy, const Decision& attempt);
// Whether a person would be asked about it, if Forecast denies it.
bool WouldAsk(const Policy& policy, const Decision& attempt);

// The rules that can still refuse what Forecast allows, because it resolves no name and reads no
// secret.
std::vector<std::string> RulesBeyondForecast(const Policy& policy);

}  // namespace space::policy
